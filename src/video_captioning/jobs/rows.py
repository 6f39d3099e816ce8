"""JSON Lines and CSV files that grow a row at a time, survive a kill or a full disk, and may be edited by hand."""

import codecs
import csv
import io
import json
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from ..annotations.tables import CAPTION_COLUMNS, FORMULA_STARTS, column_name, csv_records, find_header, repeats_header
from ..text.files import TextFileError, decode_text
from ..text.subtitles import one_line

type Row = dict[str, Any]

FIRST_COLUMNS, LAST_COLUMNS = ("file_name", "caption", "score", "duration"), ("model", "settings")
OPTIONAL_COLUMNS = ("chunks", "regions", "triplet", "contact_sheet")
OWN_COLUMNS = (*FIRST_COLUMNS, *OPTIONAL_COLUMNS, *LAST_COLUMNS)
_OWN_SPELLINGS = {column_name(column): column for column in OWN_COLUMNS}
_JSON_OPENING = b'{"file_name": '

csv.field_size_limit(2**31 - 1)  # the events of a long video share one cell


def csv_columns(wanted: Collection[str] = ()) -> tuple[str, ...]:
    """The columns that every table has, with the optional ones that are wanted."""
    return (*FIRST_COLUMNS, *(column for column in OPTIONAL_COLUMNS if column in wanted), *LAST_COLUMNS)


def json_line(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False)


def csv_line(row: Row, columns: Sequence[str]) -> str:
    """A new row as CSV. No cell reads as a formula, a path still leads to its file, and lists and dicts are JSON."""
    cells = []
    for column in columns:
        value, is_path = row.get(column, ""), column in ("file_name", "contact_sheet")
        cell = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
        cell = one_line(cell) if column == "caption" else cell
        cells.append(("./" if is_path else "'") + cell if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell)
    return _joined(cells)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which then replaces the file in one step, so that it is never found half written."""
    draft = path.with_name(f".{uuid4().hex}.partial")  # process ids repeat across machines
    try:
        yield draft
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if draft.exists():
            draft.unlink()


def write_whole(path: Path, lines: Iterable[str]) -> None:
    """Write a text file in one step."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


@dataclass(frozen=True)
class Contents:
    """What a file of rows holds. The cells of a CSV file are text, exactly as they were saved."""

    rows: list[Row]
    header: Sequence[str] = ()
    fragment: str = ""  # an unreadable last line, which a crash or a person may have left


class RowFile:
    """Rows with a `file_name`. Writers that share a file must hold a lock.

    Args:
        columns: The optional columns that a CSV file needs. `write` adds those that it lacks.
    """

    def __init__(self, path: Path, is_csv: bool = False, columns: Collection[str] = ()) -> None:
        self.path, self.is_csv, self.columns = path, is_csv, columns
        self._caption_column = "caption"

    def __iter__(self) -> Iterator[Row]:
        return iter(self.read().rows)

    def read(self, appended: Iterable[Row] = ()) -> Contents:
        """The file's contents. A last line that is only the start of a missing `appended` row is dropped."""
        content, fragment = self.path.read_bytes() if self.path.exists() else b"", ""
        last_line = content.rpartition(b"\n")[2].rpartition(b"\r")[2]
        if last_line:  # It is judged as bytes, since it may end within a character.
            header = self._own_header()
            lines = (_encoded(self._line(row, header)) for row in appended)
            begun = Counter(line for line in lines if line != last_line and line.startswith(last_line))
            is_ours = any(content.count(line) < count for line, count in begun.items())
            if is_ours or self._is_fragment(last_line, header, content):
                content = content.removesuffix(last_line)
                fragment = "" if is_ours else last_line.decode(errors="backslashreplace")
        text = decode_text(content, self.path)
        if self.is_csv and text.strip():
            return Contents(*self._csv_rows(text), fragment)
        return Contents(list(self._json_rows(text)), (), fragment)

    def can_append(self) -> bool:
        """Whether the file is as `write` leaves it. An editor may save it in another encoding or layout."""
        if not (self.path.exists() and self.path.stat().st_size):
            return True
        with self.path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            ends_line = file.read() == b"\n"
        return ends_line and (not self.is_csv or set(csv_columns(self.columns)) <= set(self._own_header()))

    def append(self, row: Row) -> None:
        """Add a row whole or not at all."""
        with self.path.open("ab", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            header = self._own_header() or csv_columns(self.columns)
            lines = [self._header_line(header)] if self.is_csv and not size else []
            remaining = _encoded("".join(f"{line}\n" for line in (*lines, self._line(row, header))))
            try:
                while remaining:
                    remaining = remaining[file.write(remaining) :]
            except OSError as error:
                file.truncate(size)
                raise OSError(error.errno, error.strerror, str(self.path)) from error

    def write(self, rows: Sequence[Row], header: Sequence[str] = ()) -> None:
        """Replace the file with rows that `read` gave, in UTF-8. A file with no rows and no header is removed."""
        if not (rows or header):
            self.path.unlink(missing_ok=True)
        elif self.is_csv:
            own = csv_columns({*header, *self.columns})
            columns = own if set(header) <= set(own) else tuple(dict.fromkeys((*header, *own)))
            lines = (_joined([row.get(column, "") for column in columns]) for row in rows)
            write_whole(self.path.resolve(), [self._header_line(columns), *lines])
        else:
            write_whole(self.path.resolve(), map(json_line, rows))

    def tidy(self) -> None:
        """Sort the rows by name."""
        contents = self.read()
        self.write(sorted(contents.rows, key=lambda row: row["file_name"]), contents.header)

    def _line(self, row: Row, header: Sequence[str]) -> str:
        return csv_line(row, header) if self.is_csv else json_line(row)

    def _own_header(self) -> Sequence[str]:
        """The columns of a CSV file that starts as ours do."""
        if not (self.is_csv and self.path.exists()):
            return ()
        with self.path.open("rb") as file:
            line = file.readline()
        if not line.startswith(codecs.BOM_UTF8):
            return ()
        return self._with_caption(next(csv.reader([decode_text(line, self.path).partition("\n")[0]]), ()))

    def _is_fragment(self, line: bytes, header: Sequence[str], content: bytes) -> bool:
        """Whether a last line starts as our rows do, but cannot be read."""
        try:
            if self.is_csv and len(header) > 1 and line != content:
                # An odd number of quotes in the whole file, because a typed cell may have several lines.
                return line.count(b'"') % 2 == content.count(b'"') % 2 == 1 or not set(line.decode()) & set(',"')
            if not self.is_csv and _JSON_OPENING.startswith(line[: len(_JSON_OPENING)]):
                json.loads(line.decode(errors="replace"))
        except ValueError:
            return True
        return False

    def _json_rows(self, text: str) -> Iterator[Row]:
        for number, line in enumerate(text.split("\n"), start=1):
            if line.strip():
                try:
                    row = json.loads(line)
                except (ValueError, RecursionError) as error:
                    raise self._error("it is not one JSON object", number) from error
                if not isinstance(row, dict) or not isinstance(row.get("file_name"), str):
                    raise self._error("the row has no file_name", number)
                yield row

    def _csv_rows(self, text: str) -> tuple[list[Row], list[str]]:
        found = find_header(text, lambda columns: "file_name" in columns)
        records, rows = csv_records(self.path, text, found.delimiter if found else ","), []
        _, written, _ = next(records, (0, [], ""))
        header = self._with_caption([_OWN_SPELLINGS.get(column_name(cell), cell) for cell in written])
        while header and not header[-1].strip():
            header.pop()
        if "file_name" not in header or len(set(header)) < len(header):
            raise self._error("a header must come first, with file_name and no column twice", 1)
        for line, cells, _ in records:
            if "".join(cells[len(header) :]).strip():
                raise self._error("the row has more cells than the header; put quotes round text", line)
            if not repeats_header(cells, written):
                rows.append(dict.fromkeys(header, "") | dict(zip(header, cells, strict=False)))
        return rows, header

    def _with_caption(self, header: Sequence[str]) -> list[str]:
        """The header with "caption" for a column such as "text". The file keeps the name that it has."""
        named = (column for column in header if column_name(column) in CAPTION_COLUMNS)
        self._caption_column = "caption" if "caption" in header else next(named, "caption")
        return ["caption" if column == self._caption_column else column for column in header]

    def _header_line(self, columns: Sequence[str]) -> str:
        names = [self._caption_column if column == "caption" else column for column in columns]
        return "\ufeff" + _joined(names)  # spreadsheets need the byte order mark to read the file as UTF-8

    def _error(self, cause: str, line: int) -> TextFileError:
        return TextFileError(self.path, f"{cause}. Mend the file, or choose another.", line)


def _joined(cells: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
