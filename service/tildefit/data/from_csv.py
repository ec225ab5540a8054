"""Delimited text. Arrow splits it into cells; a column's type is decided here."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tildefit.data.columns import Column, Numbers, with_dates
from tildefit.data.from_arrow import floats_of_arrow, loses_digits, text_of_arrow
from tildefit.data.quotations import require_closed_quotations
from tildefit.data.spelling import MISSING_AMONG_NUMBERS
from tildefit.data.table import Table, named_loaders
from tildefit.errors import Problem, quote, shorten
from tildefit_schemas.data import ReadOptions


def table_of_csv(source: pa.NativeFile, options: ReadOptions) -> Table:
    cells = _split(source, options)
    require_closed_quotations(source, options)
    if cells.num_columns == 1:  # here a blank line is a row whose value is missing
        source.seek(0)
        with_blanks = _split(source, options, skip_blank_lines=False)
        cells = with_blanks if with_blanks.column_names == cells.column_names else cells
    names = cells.column_names
    loaders: list[Callable[[], Column]] = [
        partial(_infer, cells.column(i), options, options.types.get(name.strip()) == "text")
        for i, name in enumerate(names)
    ]
    table = Table(cells.num_rows, named_loaders(names, loaders))
    for name in options.types:
        table.require(name)
    numeric = [name for name, kind in options.types.items() if kind == "number"]
    return table.extended({name: partial(table.as_numbers, name, table[name]) for name in numeric})


def _split(source: pa.NativeFile, options: ReadOptions, skip_blank_lines: bool = True) -> pa.Table:
    ragged: list[csv.InvalidRow] = []

    def note_ragged(row: csv.InvalidRow) -> str:
        if not row.text.strip():
            return "skip"
        ragged.append(row)
        return "error"

    try:
        cells = csv.read_csv(
            source,
            csv.ReadOptions(encoding=options.encoding, use_threads=False, block_size=2**24),
            csv.ParseOptions(
                delimiter=options.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=skip_blank_lines,
                invalid_row_handler=note_ragged,
            ),
            csv.ConvertOptions(
                default_column_type=pa.string(),
                null_values=["NA"],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        cells.column_names  # noqa: B018  (decodes the header)
    except (pa.ArrowInvalid, UnicodeError) as error:
        if ragged:
            row = ragged[0]
            raise Problem(
                "invalid_data",
                f"Line {row.number} of the CSV has {row.actual_columns} cells, but the first has "
                f"{row.expected_columns}: {quote(row.text)}. The first line must be the header. If cells "
                f"are not separated by {quote(options.delimiter)}, set `read.delimiter`.",
            ) from error
        raise Problem(
            "invalid_data",
            f"The CSV cannot be read: {shorten(str(error), 120)}. If it is not {quote(options.encoding)} "
            "text, set `read.encoding`.",
        ) from error
    return cells


def _infer(cells: pa.ChunkedArray, options: ReadOptions, keep_text: bool) -> Column:
    cells = _without(pc.utf8_trim_whitespace(cells), ["", *options.missing])
    if keep_text:
        return text_of_arrow(cells)
    digits = _without(cells, list(MISSING_AMONG_NUMBERS))
    if options.decimal == ",":  # a point is then a thousands mark at best, and must not read as a decimal
        digits = pc.replace_substring(pc.replace_substring(digits, ".", "_"), ",", ".")
    try:
        numbers = Numbers(floats_of_arrow(digits))
    except pa.ArrowInvalid:
        text = text_of_arrow(cells)
        return text.read_as("boolean") or with_dates(text)
    return text_of_arrow(cells) if loses_digits(numbers, digits) else numbers


def _without(cells: pa.ChunkedArray, marks: list[str]) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(cells, pa.array(marks)), pa.scalar(None, pa.string()), cells)
