"""Undoes the transformation of a response such as `log(y + 1)`."""

from collections.abc import Callable

import numpy as np
from scipy import special

from tildefit.design.evaluation import Evaluator
from tildefit.errors import Problem, quote
from tildefit.formula.syntax import Binary, Call, Name, Node, unbracketed
from tildefit.models.fit import Fit
from tildefit.numerics import Floats

Step = Callable[[Floats], tuple[Floats, Floats | float]]
"""From values, to their inverse images and the slopes there."""


def _exponential(base: float) -> Step:
    return lambda z: (base**z, np.log(base) * base**z)


def _root(power: float) -> Step:
    # A limit may pass below zero, where the response cannot.
    return lambda z: (np.maximum(z, 0) ** (1 / power), np.maximum(z, 0) ** (1 / power - 1) / power)


def _line(intercept: float, slope: float) -> Step:
    return lambda z: (intercept + slope * z, slope)


_INVERSES: dict[str, Step] = {
    "I": _line(0, 1),
    "log": _exponential(np.e),
    "log2": _exponential(2.0),
    "log10": _exponential(10.0),
    "log1p": lambda z: (np.expm1(z), np.exp(z)),
    "exp": lambda z: (np.log(z), 1 / z),
    "sqrt": _root(0.5),
    "asin": lambda z: (np.sin(z.clip(-np.pi / 2, np.pi / 2)), np.cos(z)),
    "asinh": lambda z: (np.sinh(z), np.cosh(z)),
    "atanh": lambda z: (np.tanh(z), np.cosh(z) ** -2),
    "qlogis": lambda z: (special.expit(z), special.expit(z) * special.expit(-z)),
}


def back_transform(fit: Fit) -> Step:
    steps, node = [], fit.plan.formula.response
    while not isinstance(node := unbracketed(node), Name):
        step, node = _peel(fit, node)
        steps.append(step)

    def undo(values: Floats) -> tuple[Floats, Floats | float]:
        slope: Floats | float = 1.0
        for step in steps:
            values, factor = step(values)
            slope = slope * factor
        return values, slope

    return undo


def _peel(fit: Fit, node: Node) -> tuple[Step, Node]:
    evaluator = Evaluator(fit.sample.table, dict(fit.plan.memory))
    match node:
        case Call(function="scale", arguments=((_, inner), *_)):
            return _line(*fit.plan.memory[node.text]), inner
        case Call(function="log", arguments=((None, inner), (_, base))) if b := evaluator.constant(base):
            return _exponential(b), inner
        case Call(function=name, arguments=((_, inner),)) if name in _INVERSES:
            return _INVERSES[name], inner
        case Binary(operator=sign, left=inner, right=other) if c := evaluator.constant(other):
            lines = {"+": (-c, 1.0), "-": (c, 1.0), "*": (0.0, 1 / c), "/": (0.0, c)}
            if sign in lines or sign == "^":
                return _line(*lines[sign]) if sign in lines else _root(c), inner
        case Binary(operator=sign, left=other, right=inner) if c := evaluator.constant(other):
            lines = {"+": (-c, 1.0), "-": (c, -1.0), "*": (0.0, 1 / c)}
            if sign in lines:
                return _line(*lines[sign]), inner
            if sign == "/":
                return lambda z: (c / np.maximum(z * np.sign(c), 0) * np.sign(c), -c / z**2), inner
    raise Problem(
        "invalid_model",
        f"{quote(node.text)} cannot be undone. `back_transform` undoes logarithms, roots, scale() and "
        "arithmetic with constants, on one column.",
    )
