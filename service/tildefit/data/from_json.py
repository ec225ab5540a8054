"""Tables sent as JSON columns or rows."""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from tildefit.data.columns import Column, Numbers, text_column, with_dates
from tildefit.data.spelling import write_level
from tildefit.data.table import Table, named_loaders
from tildefit.errors import Problem, quote, shorten

_NONE = type(None)


def table_of_columns(columns: dict[str, Any]) -> Table:
    first = next(iter(columns), "")
    for name, cells in columns.items():
        if not isinstance(cells, list):
            raise Problem("invalid_data", f"The column {quote(name)} must be an array.", column=shorten(name))
        if len(cells) != len(columns[first]):
            raise Problem(
                "invalid_data",
                f"The column {quote(name)} has {len(cells)} values, but {quote(first)} has "
                f"{len(columns[first])}. Give each column one value a row, with null for a missing one.",
                column=shorten(name),
            )
    loaders = [partial(column_of_cells, name, cells) for name, cells in columns.items()]
    return Table(len(columns.get(first, ())), named_loaders(list(columns), loaders))


def table_of_rows(rows: Any) -> Table:
    if not isinstance(rows, list) or not set(map(type, rows)) <= {dict}:
        raise Problem("invalid_data", '`rows` must be an array of objects, such as [{"x": 1, "y": 2}].')

    def load(name: str) -> Column:
        return column_of_cells(name, [row.get(name) for row in rows])

    names = list(dict.fromkeys(chain.from_iterable(rows)))
    return Table(len(rows), named_loaders(names, [partial(load, name) for name in names]))


def column_of_cells(name: str, cells: list[Any]) -> Column:
    types = set(map(type, cells))
    kinds = types - {_NONE}
    if kinds & {list, dict}:
        row = next(i for i, cell in enumerate(cells, 1) if isinstance(cell, list | dict))
        detail = f"{quote(name)} has an array or an object in row {row}. A cell is a single value."
        raise Problem("invalid_data", detail, column=shorten(name), row=row)
    if kinds <= {int, float} or kinds == {bool}:
        values = np.array(cells, float) if _NONE in types else np.fromiter(cells, float, len(cells))
        numbers = Numbers(values, "boolean" if bool in kinds else "number")
        if not _loses_digits(numbers, cells):
            return numbers
    if kinds != {str}:
        cells = [None if cell is None else write_level(cell) for cell in cells]
    code_of = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    text = text_column(np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells)), list(code_of))
    if kinds == {str} or kinds <= {int, float}:
        return with_dates(text)
    return text.read_as("number") or text.read_as("boolean") or replace(text, among_numbers=True)


def _loses_digits(numbers: Numbers, cells: list[Any]) -> bool:
    """Long identifiers that differ as integers may be equal as doubles. They stay text."""
    if not max(-numbers.extent.low, numbers.extent.high) >= 2**53:
        return False
    return len(set(cells)) > len(np.unique(numbers.values))
