"""JSON Lines and CSV files that grow a row at a time and survive a kill or a full disk."""

import csv
import io
import json
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from ..annotations.tables import FORMULA_STARTS
from ..text.subtitles import one_line

Row = dict[str, Any]

# `settings` comes last and is never empty, so a CSV row that was cut short can be told from a whole one.
FIRST_COLUMNS, LAST_COLUMNS = ("file_name", "caption", "score", "duration"), ("model", "settings")
OPTIONAL_COLUMNS = ("chunks", "regions", "triplet", "contact_sheet")

csv.field_size_limit(2**31 - 1)  # the events of a long video share one cell


def csv_columns(wanted: Collection[str] = ()) -> tuple[str, ...]:
    return (*FIRST_COLUMNS, *(column for column in OPTIONAL_COLUMNS if column in wanted), *LAST_COLUMNS)


def json_line(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False)


def csv_line(row: Row, columns: Sequence[str]) -> str:
    """No cell reads as a formula, and a file name is still a path to the same file. Lists and dicts become JSON."""
    cells = []
    for column in columns:
        value, is_path = row.get(column, ""), column in ("file_name", "contact_sheet")
        cell = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
        cell = one_line(cell) if column == "caption" else cell
        cells.append(("./" if is_path else "'") + cell if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(cells)
    return line.getvalue()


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
        draft.unlink(missing_ok=True)


def write_whole(path: Path, lines: Iterable[str]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


class RowFile:
    """Rows with a `file_name`, one on each line. Several processes may append at once.

    Args:
        columns: The optional columns that a CSV file needs. `tidy` adds those that it lacks.
    """

    def __init__(self, path: Path, is_csv: bool = False, columns: Collection[str] = ()) -> None:
        self.path, self.is_csv, self.columns = path, is_csv, columns
        self._lock = FileLock(path.with_name(f".{path.name.lstrip('.')}.lock"))

    def __iter__(self) -> Iterator[Row]:
        return (row for row, _ in self._rows_and_offsets())

    def append(self, row: Row) -> None:
        """Add a row whole or not at all."""
        with self._lock, self.path.open("ab", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            columns = self._header() or csv_columns(self.columns)
            lines = [csv_line(row, columns) if self.is_csv else json_line(row)]
            if self.is_csv and not size:
                lines.insert(0, _header_line(columns))
            remaining = "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")
            try:
                while remaining:
                    remaining = remaining[file.write(remaining) :]
            except OSError as error:
                file.truncate(size)
                raise OSError(error.errno, error.strerror, str(self.path)) from error

    def tidy(self) -> None:
        """Sort the rows by name and drop those that a later run replaced. A file with no rows is removed."""
        with self._lock:
            offsets: dict[str, list[int]] = {}
            for row, offset in self._rows_and_offsets():
                earlier = [] if "settings" in row else offsets.get(row["file_name"], [])
                offsets[row["file_name"]] = [*earlier, offset]
            if offsets:
                write_whole(self.path.resolve(), self._lines(at for name in sorted(offsets) for at in offsets[name]))
            else:
                self.path.unlink(missing_ok=True)
        Path(self._lock.lock_file).unlink(missing_ok=True)

    def _lines(self, offsets: Iterable[int]) -> Iterator[str]:
        header = self._header()
        columns = csv_columns({*header, *self.columns})
        if self.is_csv:
            yield _header_line(columns)
        with self.path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                line = _decode(file.readline())
                yield csv_line(_parse(line, header), columns) if self.is_csv and columns != header else line

    def _header(self) -> tuple[str, ...]:
        """The columns of a CSV file that has any."""
        if not (self.is_csv and self.path.exists()):
            return ()
        with self.path.open("rb") as file:
            line = file.readline().decode("utf-8-sig", errors="replace").strip("\r\n")
        return tuple(line.split(",")) if line else ()

    def _rows_and_offsets(self) -> Iterator[tuple[Row, int]]:
        if not self.path.exists():
            return
        header, offset = self._header(), 0
        with self.path.open("rb") as file:
            for number, raw in enumerate(file, start=1):
                try:
                    if self.is_csv and number == 1:
                        if header != csv_columns(header):
                            raise ValueError(f"the header is not {','.join(csv_columns(self.columns))}")
                    elif (line := _decode(raw)).strip(" ,"):
                        yield _parse(line, header), offset
                except (ValueError, csv.Error) as error:
                    if not self._is_torn(raw, number):
                        raise ValueError(
                            f"{self.path}, line {number}: this command did not write it ({error}). "
                            "Move the file away, or choose another."
                        ) from error
                offset += len(raw)

    def _is_torn(self, raw: bytes, number: int) -> bool:
        """Whether an unreadable line is the start of a row that a crash cut short."""
        opening = b'{"file_name": '
        began_as_row = number > 1 if self.is_csv else opening.startswith(raw[: len(opening)])
        return began_as_row and not raw.endswith(b"\n")


def _header_line(columns: Sequence[str]) -> str:
    return "\ufeff" + ",".join(columns)  # spreadsheets need the byte order mark to read the file as UTF-8


def _decode(raw: bytes) -> str:
    return raw.decode("utf-8-sig").strip("\r\n")


def _parse(line: str, header: Sequence[str]) -> Row:
    """A line of CSV under a header or, without one, of JSON."""
    if header:
        row = dict(zip(header, next(csv.reader([line], strict=True)), strict=True))
        if not row[header[-1]]:
            raise ValueError("the last cell is empty")
    else:
        row = json.loads(line)
    if not isinstance(row, dict) or not isinstance(row.get("file_name"), str):
        raise ValueError("the row has no file_name")
    return {**row, "file_name": row["file_name"].removeprefix("./")}
