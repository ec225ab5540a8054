"""Operators, and functions that work row by row."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from tildefit.data.columns import Categories, Column, Numbers, text_column, with_dates
from tildefit.design.functions.text import crossed
from tildefit.design.functions.values import Argument, Matrix, Site, Value, flag
from tildefit.errors import quote
from tildefit.numerics import Floats
from tildefit.settings import limits

ARITHMETIC: dict[str, Callable[..., Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
}
ELEMENTWISE: dict[str, Callable[..., Floats]] = {
    **{
        name: getattr(np, name)
        for name in "exp expm1 log2 log10 log1p sqrt abs sign floor trunc sin cos tan sinh cosh tanh".split()  # noqa: SIM905
    },
    "ceiling": np.ceil,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "gamma": special.gamma,
    "lgamma": special.gammaln,
    "digamma": special.digamma,
    "factorial": lambda x: special.gamma(x + 1),
    "lfactorial": lambda x: special.gammaln(x + 1),
    "sinpi": lambda x: special.sindg(180 * x),
    "cospi": lambda x: special.cosdg(180 * x),
    "plogis": special.expit,
    "qlogis": special.logit,
    "pnorm": special.ndtr,
    "qnorm": special.ndtri,
}


def apply(function: Callable[..., Floats], site: Site, *arguments: Argument) -> Numbers:
    columns = _on_one_clock([argument.numbers() for argument in arguments])
    per_row = site.per_row(*columns)
    return Numbers(function(*(column.values for column in columns)), per_row=per_row)


def _on_one_clock(columns: list[Numbers]) -> list[Numbers]:
    """Dates count days and times count seconds. Beside a time, a date is its midnight."""
    if all(column.type != "datetime" for column in columns):
        return columns
    return [Numbers(c.values * 86_400, "datetime", c.per_row) if c.type == "date" else c for c in columns]


def _truth(holds: Any, unknown: Any, per_row: bool) -> Numbers:
    return Numbers(np.where(unknown, np.nan, holds), "boolean", per_row)


def operate(operator: str, site: Site, left: Argument, right: Argument) -> Value:
    if operator in ARITHMETIC:
        return apply(ARITHMETIC[operator], site, left, right)
    if operator in COMPARISONS:
        return _compare(operator, site, left, right)
    if operator == "%in%":
        column, wanted = _comparable(left, right)
        if wanted.per_row:
            raise right.node.refusal('After %in% come constants, such as c("a", "b").')
        return _truth(np.isin(column.values, wanted.values), False, column.per_row)
    if operator == ":":
        if left.column().per_row:
            return crossed(site, [right, left], ":", reverse=True)
        return seq(site, left, right)
    if operator == "~":
        raise site.node.refusal("A ~ stands only once, after a formula's response.")
    # R's logic of three values: FALSE & NA is FALSE, and TRUE | NA is TRUE.
    a, b = left.numbers(), right.numbers()
    per_row, deciding = site.per_row(a, b), operator in ("|", "||")
    decided = np.logical_or(*(np.abs(c.values) > 0 if deciding else c.values == 0 for c in (a, b)))
    return _truth(decided == deciding, ~decided & (np.isnan(a.values) | np.isnan(b.values)), per_row)


def negate(site: Site, x: Argument) -> Numbers:
    numbers = x.numbers()
    return _truth(numbers.values == 0, np.isnan(numbers.values), numbers.per_row)


def _compare(operator: str, site: Site, left: Argument, right: Argument) -> Numbers:
    a, b = _comparable(left, right, ranked=operator not in ("==", "!="))
    per_row = site.per_row(a, b)
    return _truth(COMPARISONS[operator](a.values, b.values), np.isnan(a.values) | np.isnan(b.values), per_row)


def _comparable(left: Argument, right: Argument, ranked: bool = False) -> tuple[Numbers, Numbers]:
    """Both sides as numbers that are equal where the values are, and if `ranked` in their order."""
    a, b = left.column(), right.column()
    kind = a.type if isinstance(a, Numbers) else b.type if isinstance(b, Numbers) else None
    main = a if a.per_row or not b.per_row else b
    if kind and (ranked or isinstance(main, Numbers)):
        first, second = _on_one_clock([left.numbers(kind), right.numbers(kind)])
        return first, second
    main = main.categories()
    other = (b if a.per_row or not b.per_row else a).categories()
    places = other.places_in(main.levels)
    if ranked and (main.type != "factor" or (places == -2).any()):
        raise left.node.refusal(
            f"Text has no order, so {quote(left.node.text)} cannot be ranked against "
            f"{quote(right.node.text)}. Declare its levels in `factors`, or use == or %in%."
        )
    pair = [
        Numbers(np.where(codes == -1, np.nan, codes), per_row=column.per_row)
        for codes, column in ((main.codes, main), (places, other))
    ]
    return (pair[0], pair[1]) if a.per_row or not b.per_row else (pair[1], pair[0])


def log(site: Site, x: Argument, base: Argument | None = None) -> Numbers:
    if base is None:
        return apply(np.log, site, x)
    return apply(lambda value, of: np.log(value) / np.log(of), site, x, base)


def round_(site: Site, x: Argument, digits: Argument | None = None) -> Numbers:
    scale = 10.0 ** (digits.whole(-15, 15) if digits else 0)

    def rounded(values: Floats) -> Floats:
        # R takes the nearer candidate as doubles, so 0.15 goes down, and the even one in a true tie.
        steps = np.floor(values * scale)
        down, up = steps / scale, np.ceil(values * scale) / scale
        below, above = values - down, up - values
        return np.where((below < above) | ((below == above) & (steps % 2 == 0)), down, up)

    return apply(rounded, site, x)


def signif(site: Site, x: Argument, digits: Argument | None = None) -> Numbers:
    count = digits.whole(1, 15) if digits else 6

    def rounded(values: Floats) -> Floats:
        places = count - 1 - np.floor(np.log10(np.abs(values)))
        up, down = 10 ** places.clip(0, 300), 10 ** (-places).clip(0, 300)
        return np.rint(values * up / down) * down / up

    return apply(rounded, site, x)


def xor(site: Site, x: Argument, y: Argument) -> Numbers:
    return replace(apply(lambda a, b: np.abs(np.sign(np.abs(a)) - np.sign(np.abs(b))), site, x, y), type="boolean")


def _parallel(
    strict: Any, lenient: Any, site: Site, x: Argument, *more: Argument, na_rm: Argument | None = None
) -> Numbers:
    return apply(lambda *values: reduce(lenient if flag(na_rm) else strict, values), site, x, *more)


def is_na(site: Site, x: Argument) -> Numbers:
    missing = (column := x.column()).missing()
    return _truth(np.zeros(len(column)) if missing is None else missing, False, column.per_row)


def ifelse(site: Site, test: Argument, yes: Argument, no: Argument) -> Column:
    condition, a, b = test.numbers(), yes.column(), no.column()
    per_row, unknown = site.per_row(condition, a, b), np.isnan(condition.values)
    if isinstance(a, Numbers) and isinstance(b, Numbers):
        kinds = {column.type for column in (a, b) if column.per_row or not column.extent.missing}
        values = np.where(unknown, np.nan, np.where(condition.values, a.values, b.values))
        return Numbers(values, kinds.pop() if len(kinds) == 1 else "number", per_row)
    a, b = a.categories(), b.categories()
    codes = np.where(condition.values, a.codes, np.where(b.codes < 0, -1, b.codes + len(a.levels)))
    return text_column(np.where(unknown, -1, codes), a.levels + b.levels, per_row)


def combine(site: Site, *parts: Argument) -> Column:
    columns = [part.column() for part in parts]
    if len(columns) == 1:
        return columns[0]
    if not columns or any(column.per_row for column in columns):
        raise site.node.refusal("c() joins constants, such as c(1, 5). To join columns, use cbind().")
    numbers = [column for column in columns if isinstance(column, Numbers)]
    if len(numbers) == len(columns):
        kind = numbers[0].type if len({column.type for column in numbers}) == 1 else "number"
        return Numbers(np.concatenate([column.values for column in numbers]), kind, per_row=False)
    labels = [label for part in parts for label in part.labels()]
    return text_column(np.arange(len(labels)), labels, per_row=False)


def seq(
    site: Site, from_: Argument, to: Argument, by: Argument | None = None, length_out: Argument | None = None
) -> Numbers:
    start, end, most = from_.constant(), to.constant(), limits().design_columns
    if length_out:
        return Numbers(np.linspace(start, end, length_out.whole(1, most)), per_row=False)
    step = by.constant() if by else 1.0 if end >= start else -1.0
    if step == 0 or not 0 <= (end - start) / step < most:
        raise site.node.refusal(f"{quote(site.node.text)} must reach its end within {most} steps.")
    return Numbers(start + step * np.arange(int((end - start) / step + 1e-10) + 1), per_row=False)


def cbind(site: Site, *parts: Argument, **named: Argument) -> Matrix:
    unnamed, columns, labels = iter(parts), [], []
    for keyword in site.keywords:
        part = named[keyword.replace(".", "_")] if keyword else next(unnamed)
        numbers = part.numbers()
        site.per_row(Numbers(np.empty(0)), numbers)
        columns.append(Numbers(np.broadcast_to(numbers.values, site.table.rows).copy()))
        labels.append(keyword or (part.node.label if part.node.names == (part.node.label,) else ""))
    if not columns:
        raise site.node.refusal("cbind() joins columns, as in cbind(successes, failures).")
    return Matrix(tuple(columns), tuple(labels)) if any(labels) else Matrix.numbered([c.values for c in columns])


def as_date(site: Site, x: Argument) -> Numbers:
    column = x.column()
    dates = with_dates(column) if isinstance(column, Categories) else column
    if isinstance(dates, Numbers) and dates.type == "datetime":
        return Numbers(np.floor(dates.values / 86_400), "date", dates.per_row)
    return replace(x.numbers("date"), type="date")


def as_logical(site: Site, x: Argument) -> Numbers:
    numbers = x.numbers()
    return _truth(numbers.values != 0, np.isnan(numbers.values), numbers.per_row)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: partial(lambda f, site, x: apply(f, site, x), function) for name, function in ELEMENTWISE.items()},
    "I": lambda site, x: x.value,
    "offset": lambda site, x: x.numbers(),
    "log": log,
    "round": round_,
    "signif": signif,
    "xor": xor,
    "as.vector": lambda site, x: x.column(),
    "atan2": lambda site, y, x: apply(np.arctan2, site, y, x),
    "pmin": partial(_parallel, np.minimum, np.fmin),
    "pmax": partial(_parallel, np.maximum, np.fmax),
    "is.na": is_na,
    "ifelse": ifelse,
    "c": combine,
    "seq": seq,
    "cbind": cbind,
    "as.Date": as_date,
    "as.logical": as_logical,
}
