"""Reads the rows of a CSV file as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from ..text.files import TextFileError

CAPTION_COLUMNS = ("caption", "captions", "text")
_DELIMITERS = ",;\t|"
# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

# A line number, and that row's (column, value) pairs.
type Row = tuple[int, list[tuple[str, Any]]]


class Header(NamedTuple):
    """The row that names a table's columns."""

    line: int
    delimiter: str
    columns: list[str]


def find_header(text: str, fits: Callable[[list[str]], bool]) -> Header | None:
    """The first line whose columns fit. Titles and notes may stand above it."""
    for line, content in enumerate(io.StringIO(text), start=1):
        for delimiter in _DELIMITERS:
            if fits(columns := [column_name(cell) for cell in content.split(delimiter)]):
                return Header(line, delimiter, columns)
    return None


def table_rows(path: Path, text: str, header: Header) -> Iterator[Row]:
    """The rows below the header, without empty ones and repeats of the header. Cells keep their leading spaces."""
    for line, cells, written in csv_records(path, text, header.delimiter, header.line + 1):
        if not repeats_header(cells, header.columns):
            if cause := _sign_of_a_cut(cells, written, header):
                advice = f"put a caption that contains {header.delimiter!r} in double quotes"
                raise TextFileError(path, f"{cause}; {advice}", line)
            yield line, list(zip(header.columns, map(_unguarded, cells), strict=False))


def csv_records(path: Path, text: str, delimiter: str, first_line: int = 1) -> Iterator[tuple[int, list[str], str]]:
    """Each row that is not empty: its line number, its cells, and its text as it was written."""
    lines, line = io.StringIO(text).readlines(), first_line
    reader = csv.reader(lines[first_line - 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            end = first_line - 1 + reader.line_num
            if any(cell.strip() for cell in cells):
                written = lines[line - 1 : end]
                yield line, _with_leading_spaces(cells, written, delimiter), "".join(written)
            line = end + 1
    except csv.Error as error:
        raise TextFileError(path, f"unbalanced double quotes ({error})", line) from error


def repeats_header(cells: Sequence[str], columns: Sequence[str]) -> bool:
    """Whether a row is the header again, as where two tables were joined."""
    return list(map(column_name, cells)) == list(map(column_name, columns))


def column_name(spelling: str) -> str:
    """The one name for all spellings of a column: "File Name" is "file_name"."""
    letters = re.sub(r"[\s\ufeff_\"-]", "", spelling.lower())
    return "file_name" if letters == "filename" else letters


def _with_leading_spaces(cells: list[str], lines: list[str], delimiter: str) -> list[str]:
    """The cells with the spaces that csv must skip to find a quote after ", ". A file's name may start with one."""
    spaced = next(csv.reader(lines, delimiter=delimiter))
    return spaced if [cell.lstrip(" ") for cell in spaced] == [cell.lstrip(" ") for cell in cells] else cells


def _sign_of_a_cut(cells: list[str], written: str, header: Header) -> str | None:
    """What shows that a delimiter inside a caption has split it into two cells, if anything does."""
    columns = header.columns
    if any(cell.strip() for cell in cells[len(columns) :]):
        return "more cells than the header has"
    has_caption = False
    for column, cell in zip(columns, cells, strict=False):
        if has_caption and not column and cell.strip():
            return f"{cell.strip()!r:.40} is in a column with no name"
        has_caption = has_caption or column in CAPTION_COLUMNS
    # Prose has a space after its commas, and a table that has none elsewhere does not.
    for column, (caption, following) in zip(columns, pairwise(cells), strict=False):
        runs_on = following.startswith(" ") and following.strip() and f"{caption}{header.delimiter} " in written
        if column in CAPTION_COLUMNS and runs_on and caption[:1].strip() and column != columns[0]:
            return f"the caption seems to go on with {following.strip()!r:.40}"
    return None


def _unguarded(cell: str) -> str:
    bare = cell.lstrip(" ")
    return bare[1:] if bare.startswith("'") and bare[1:].startswith(FORMULA_STARTS) else cell
