"""Where a reply departs from what is expected of it.

The tolerance is relative to the expected number, or to a floor where that is larger:

- an estimate or a limit: the standard error beside it;
- an entry of an array: a hundredth of the array's largest;
- a test statistic, a log-likelihood or a criterion: 1;
- any number: 1e-7, so that R's rounding errors pass for zero.

P-values are compared as logarithms, with ten times the tolerance.
"""

import math

TOLERANCE = 1e-7
_FLOOR_OF_ONE = {"statistic", "f_statistic", "log_likelihood", "aic", "bic"}
_LIKE_ESTIMATES = {"estimate", "conf_low", "conf_high"}


def differences(got, expected, tolerance=TOLERANCE, path="", floor=0.0):
    """A reply may have more keys, but its arrays have the same length and order."""
    if isinstance(expected, dict) and isinstance(got, dict):
        error = expected.get("std_error")
        for key, part in expected.items():
            least = error if key in _LIKE_ESTIMATES and _is_number(error) else float(key in _FLOOR_OF_ONE)
            yield from differences(got.get(key, "absent"), part, tolerance, f"{path}.{key}", least)
    elif isinstance(expected, list) and isinstance(got, list):
        if len(got) != len(expected):
            yield f"{path} has {len(got)} entries, not {len(expected)}"
            return
        least = max((abs(part) / 100 for part in expected if _is_number(part)), default=0.0)
        for i, (one, part) in enumerate(zip(got, expected, strict=True)):
            yield from differences(one, part, tolerance, f"{path}[{i}]", least)
    elif not _agree(got, expected, tolerance, path, floor):
        yield f"{path} is {got!r:.80}, not {expected!r:.80}"


def _agree(got, expected, tolerance, path, floor):
    if not (_is_number(got) and _is_number(expected)):
        return got == expected and type(got) is type(expected)
    if path.endswith("p_value"):
        got, expected = (math.log(max(p, 1e-300)) for p in (got, expected))
        tolerance, floor = 10 * tolerance, 1.0
    return abs(got - expected) <= tolerance * max(abs(expected), floor, 1e-7)


def _is_number(value):
    return type(value) in (int, float)
