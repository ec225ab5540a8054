"""Reads linear equations in the names of coefficients."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tildefit.analyses.combinations import difference
from tildefit.errors import Problem, nearest, quote, require_within, shorten, suggestion
from tildefit.numerics import Floats
from tildefit.settings import limits

_SYMBOL = re.compile(r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)|(?P<operator>==|[-+*/()=])")
_GOES_ON = re.compile(r"[\w.:(`~|]")
_WORD = re.compile(r"`[^`]*`|(?:\([^()]*\)|[^-+*/=\s()])+|.", re.DOTALL)
_AMBIGUOUS = -1


class _Token(NamedTuple):
    kind: str
    """An operator's own text, or `number`, `name` or `end`."""
    start: int
    value: float = 0


class Equation(NamedTuple):
    text: str
    form: Floats
    """The left side less the right: a weight for each coefficient, and last a constant."""


class ConstraintReader:
    """Names such as `poly(x, 2)1` or `age20-29` fit no grammar, so the longest known one is taken at each place."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        exact: dict[str, int] = {}
        for column, name in enumerate(names):
            exact[name] = _AMBIGUOUS if name in exact else column
        self.columns = {name.replace(", ", ","): column for name, column in exact.items()}
        self.columns |= {f"`{name.replace('`', '')}`": column for name, column in exact.items()} | exact
        self.lengths = sorted(set(map(len, self.columns)), reverse=True)
        self.text, self.ahead = "", [_Token("end", 0)]

    def read(self, text: str) -> list[Equation]:
        """`a = b = c` is two equations, and `a` alone is `a = 0`."""
        require_within(limits(), "formula_length", len(text), "The length of a constraint")
        self.text = text
        self.ahead = self._tokens()[::-1]
        sides: list[Equation] = []
        while not sides or self._accept("="):
            start, form = self.ahead[-1].start, self._sum(0)
            sides.append(Equation(text[start : self.ahead[-1].start].strip(), form))
            require_within(limits(), "design_columns", len(sides), "The number of equations in a constraint")
        if self.ahead[-1].kind != "end":
            raise self._refusal(self.ahead[-1], "an operator or = should be here")
        if len(sides) == 1:
            sides.append(Equation("0", np.zeros(len(self.names) + 1)))
        if not all(np.isfinite(side.form).all() for side in sides):
            raise self._refusal(_Token("end", 0), "a number is too large")
        return [Equation(f"{a.text} = {b.text}", difference(a.form, b.form, 1e-15)) for a, b in pairwise(sides)]

    def _tokens(self) -> list[_Token]:
        text, tokens, start = self.text, [], 0
        while start < len(text):
            if text[start].isspace():
                start += 1
            elif name := self._name_at(start):
                tokens.append(_Token("name", start, self.columns[name]))
                start += len(name)
            elif symbol := _SYMBOL.match(text, start):
                number = symbol["number"]
                tokens.append(_Token("number", start, float(number)) if number else _Token(symbol[0][0], start))
                start = symbol.end()
            else:
                word = next(_WORD.finditer(text[start : start + 200]))[0].strip("`")
                detail = f"The model has no coefficient {quote(word)}. {suggestion(word, self.names)}"
                raise Problem("unknown_column", detail, column=shorten(word), nearest=nearest(word, self.names))
        return [*tokens, _Token("end", start)]

    def _name_at(self, start: int) -> str | None:
        for length in self.lengths:
            name = self.text[start : start + length]
            if name in self.columns and not _GOES_ON.match(self.text, start + len(name)):
                if self.columns[name] == _AMBIGUOUS:
                    detail = f"Several coefficients are named {quote(name)}. Rename a column or a level."
                    raise Problem("ambiguous_column", detail, column=shorten(name))
                return name
        return None

    def _accept(self, *kinds: str) -> _Token | None:
        return self.ahead.pop() if self.ahead[-1].kind in kinds else None

    def _sum(self, depth: int) -> Floats:
        total = self._product(depth)
        while sign := self._accept("+", "-"):
            total = difference(total, self._product(depth) * (1 if sign.kind == "-" else -1), 1e-15)
        return total

    def _product(self, depth: int) -> Floats:
        left = self._factor(depth)
        # A number may stand right before a name, as in `2 x`.
        while (token := self._accept("*", "/")) or (self.ahead[-1].kind == "name" and not left[:-1].any()):
            token = token or self.ahead[-1]
            right = self._factor(depth)
            if right[:-1].any() and (token.kind == "/" or left[:-1].any()):
                raise self._refusal(token, "it is not linear: multiply and divide a coefficient by numbers only")
            if token.kind == "/" and not right[-1]:
                raise self._refusal(token, "it divides by zero")
            left = left / right[-1] if token.kind == "/" else left[-1] * right if right[:-1].any() else left * right[-1]
        return left

    def _factor(self, depth: int) -> Floats:
        require_within(limits(), "formula_depth", depth, "The depth of nesting in a constraint")
        if sign := self._accept("+", "-"):
            return self._factor(depth + 1) * (-1 if sign.kind == "-" else 1)
        if self._accept("("):
            inner = self._sum(depth + 1)
            if not self._accept(")"):
                raise self._refusal(self.ahead[-1], "a ) should be here")
            return inner
        if not (token := self._accept("name", "number")):
            raise self._refusal(self.ahead[-1], "a coefficient or a number should be here")
        form = np.zeros(len(self.names) + 1)
        place, weight = (int(token.value), 1.0) if token.kind == "name" else (-1, token.value)
        form[place] = weight
        return form

    def _refusal(self, token: _Token, cause: str) -> Problem:
        detail = f"At position {token.start} of the constraint {quote(self.text)}, {cause}."
        return Problem("invalid_formula", detail, position=token.start)
