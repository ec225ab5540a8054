"""Seeded mixed models that are hard to fit."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

SHAPES = [
    {"g": 1},
    {"g": 2},
    {"g": 3},
    {"g": 4},
    {"g": 5},
    {"g": 1, "h": 1},
    {"g": 2, "h": 2},
    {"g": 3, "h": 2},
    {"g": 4, "h": 4},
    {"g": 1, "within": 1},
    {"g": 2, "within": 1},
    {"g": 1, "h": 1, "within": 1},
]
"""The effects in each grouping. `h` is crossed with `g`, and `within` is nested in it."""
FAMILIES = {"gaussian": 0.45, "binomial": 0.25, "poisson": 0.2, "negative_binomial": 0.05, "gamma": 0.05}


class HardProblem(NamedTuple):
    columns: dict[str, np.ndarray]
    formula: str
    family: str
    restricted: bool


def draw_problem(seed: int) -> HardProblem:
    rng = np.random.default_rng(seed)
    family, shape = rng.choice(list(FAMILIES), p=list(FAMILIES.values())), SHAPES[rng.integers(len(SHAPES))]
    levels, widest = int(rng.choice([3, 4, 5, 8, 12, 25, 60])), max(shape.values())
    rows = levels * int(rng.choice([4, 8, 25])) * widest + 40
    groups = {"g": _groups(rng, levels, rows), "h": _groups(rng, int(rng.choice([3, 6, 10])), rows)}
    groups["within"] = groups["g"] * 3 + rng.integers(3, size=rows)
    slopes = rng.normal(size=(max(widest - 1, 1), rows))
    linear = rng.normal(scale=0.3, size=len(slopes)) @ slopes
    for name, size in shape.items():
        effects = _covariance_root(rng, size) @ rng.normal(size=(size, groups[name].max() + 1))
        linear += (np.vstack([np.ones(rows), slopes[: size - 1]]) * effects[:, groups[name]]).sum(axis=0)

    names = [f"x{i + 1}" for i in range(len(slopes))]
    units = [(1, 0), (1, 0), (1e3, 0), (1e-3, 0), (3, 2000)]
    columns = {name: np.polyval(units[rng.integers(len(units))], x) for name, x in zip(names, slopes, strict=True)}
    columns |= {name: np.char.add(name, groups[name].astype(str)) for name in shape}
    terms = [f"({' + '.join(['1', *names[: size - 1]])} | {name})" for name, size in shape.items()]
    columns["y"] = _response(rng, family, linear)
    return HardProblem(columns, f"y ~ {' + '.join(names + terms)}", str(family), bool(rng.random() < 0.6))


def _groups(rng: np.random.Generator, levels: int, rows: int) -> np.ndarray:
    """Even, or very uneven, with every level present."""
    shares = rng.dirichlet(np.full(levels, rng.choice([50, 1, 0.2])))
    return rng.permutation(np.append(np.arange(levels), rng.choice(levels, rows - levels, p=shares)))


def _covariance_root(rng: np.random.Generator, size: int) -> np.ndarray:
    """Standard deviations from zero up, and correlations from none to nearly one."""
    correlation, signs = rng.choice([0, 0.5, 0.95, 0.999]), rng.choice([-1, 1], size)
    root = np.linalg.cholesky(correlation + (1 - correlation) * np.eye(size))
    return (signs * rng.choice([0, 0.02, 0.2, 0.6, 1.2], size) / np.sqrt(size))[:, None] * root


def _response(rng: np.random.Generator, family: str, linear: np.ndarray) -> np.ndarray:
    rare = rng.random() < 0.35
    if family == "gaussian":
        return linear + rng.normal(scale=rng.choice([0.05, 1, 1, 3]), size=len(linear))
    if family == "binomial":
        return rng.binomial(1, expit(linear - 3 * rare)).astype(float)
    mean = np.exp(linear + (-2.5 if rare else 1))
    if family == "gamma":
        return rng.gamma(4, mean / 4)
    return rng.poisson(mean if family == "poisson" else rng.gamma(2, mean / 2)).astype(float)
