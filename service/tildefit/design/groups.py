"""Groupings: the combinations of levels that occur."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tildefit.data.columns import Categories, renumber
from tildefit.numerics import Ints, frozen, kernel


@dataclass(frozen=True, eq=False)
class Grouping:
    factor_levels: tuple[tuple[str, ...], ...]
    members: Ints
    """For each factor, its level in each group. Groups are in order, the first factor varying slowest."""

    def __len__(self) -> int:
        return self.members.shape[1]

    @cached_property
    def labels(self) -> list[str]:
        pairs = zip(self.factor_levels, self.members.tolist(), strict=True)
        return list(map(":".join, zip(*([levels[i] for i in places] for levels, places in pairs), strict=True)))

    @cached_property
    def _places_of_levels(self) -> list[dict[str, int]]:
        """Kept, since making them would be most of the cost of predicting one row."""
        return [{level: i for i, level in enumerate(levels)} for levels in self.factor_levels]

    def _places(self, which: int, factor: Categories) -> Ints:
        found = [self._places_of_levels[which].get(level, -2) for level in factor.levels]
        return factor.places_in(self.factor_levels[which]) if -2 in found else np.array([*found, -1])[factor.codes]

    def locate(self, factors: Sequence[Categories]) -> Ints:
        """Each new row's group: -1 where a level is missing, -2 where the group was not seen."""
        places = np.array([self._places(which, factor) for which, factor in enumerate(factors)])
        both = np.hstack([self.members, np.maximum(places, 0)]).astype(np.int32)
        cells = both[0]
        for codes, levels in zip(both[1:], self.factor_levels[1:], strict=True):
            cells = cross(cells, int(cells.max()) + 1, codes, len(levels))[0]
        group_of_cell = np.full(cells.max() + 1, -2, np.int32)
        group_of_cell[cells[: len(self)]] = np.arange(len(self))
        groups = np.where((places == -2).any(axis=0), -2, group_of_cell[cells[len(self) :]])
        return np.where((places == -1).any(axis=0), -1, groups).astype(np.int32)


def find_groups(factors: Sequence[Categories]) -> tuple[Grouping, Ints]:
    """The groups among complete rows, and each row's group."""
    codes, used = renumber(factors[0].codes, len(factors[0].levels))
    members = used[None, :]
    for factor in factors[1:]:
        codes, outer, inner = cross(codes, members.shape[1], factor.codes, len(factor.levels))
        members = np.vstack([members[:, outer], inner])
    return Grouping(tuple(factor.levels for factor in factors), members), codes


def cross(first: Ints, first_size: int, second: Ints, second_size: int) -> tuple[Ints, Ints, Ints]:
    """Numbers the pairs of codes that occur, in order: each row's pair, and each pair's two codes."""
    return _cross(frozen(first), first_size, frozen(second), second_size)


@kernel
def _cross(first: Ints, first_size: int, second: Ints, second_size: int) -> tuple[Ints, Ints, Ints]:
    cells = np.empty(len(first), np.int32)
    firsts, seconds = np.empty(len(first), np.int32), np.empty(len(first), np.int32)
    # Where `first` is nested in `second`, which is common, the pairs are just the codes of `first`.
    holder, nested = np.full(first_size, -1, np.int32), True
    for i in range(len(first)):
        if holder[first[i]] >= 0 and holder[first[i]] != second[i]:
            nested = False
            break
        holder[first[i]] = second[i]
    count = 0
    if nested:
        for code in range(first_size):
            if holder[code] >= 0:
                firsts[count], seconds[count], holder[code] = code, holder[code], count
                count += 1
        for i in range(len(first)):
            cells[i] = holder[first[i]]
    else:
        order = _sorted_by(first, first_size, _sorted_by(second, second_size, np.arange(len(first))))
        for i in order:
            if count == 0 or first[i] != firsts[count - 1] or second[i] != seconds[count - 1]:
                firsts[count], seconds[count] = first[i], second[i]
                count += 1
            cells[i] = count - 1
    return cells, firsts[:count].copy(), seconds[:count].copy()


@kernel
def _sorted_by(codes: Ints, size: int, order: Ints) -> Ints:
    """A stable counting sort of `order`."""
    starts = np.zeros(size + 1, np.int64)
    for code in codes:
        starts[code + 1] += 1
    for code in range(size):
        starts[code + 1] += starts[code]
    out = np.empty(len(order), np.int64)
    for i in order:
        out[starts[codes[i]]] = i
        starts[codes[i]] += 1
    return out
