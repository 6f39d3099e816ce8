"""The rows of a CSV file as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..text.files import TextFileError

_DELIMITERS = ",;\t|"
# A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

# A line number, and that row's (column, value) pairs.
Row = tuple[int, list[tuple[str, Any]]]


class Header(NamedTuple):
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
    """The rows below the header, without empty ones and repeats of the header."""
    header_line, delimiter, columns = header
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(columns) :]):
                cause = f"more cells than the header has; put a caption that contains {delimiter!r} in double quotes"
                raise TextFileError(path, cause, line)
            repeats_header = list(map(column_name, cells)) == columns
            if any(cell.strip() for cell in cells) and not repeats_header:
                yield line, list(zip(columns, map(_unguarded, cells), strict=False))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise TextFileError(path, f"unbalanced double quotes ({error})", line) from error


def column_name(spelling: str) -> str:
    letters = re.sub(r"[\s_\"-]", "", spelling.lower())
    return "file_name" if letters == "filename" else letters


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell
