"""JSON Lines and CSV files that grow a row at a time and survive a kill or a full disk."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

Row = dict[str, Any]

COLUMNS = ("file_name", "caption", "score", "duration", "model", "settings")
CSV_HEADER = ",".join(COLUMNS)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def json_line(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False)


def csv_line(row: Row) -> str:
    """No cell reads as a formula, and the file name is still a path to the same file."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(
        ("./" if column == "file_name" else "'") + row[column]
        if str(row[column]).lstrip(" ").startswith(FORMULA_STARTS)
        else row[column]
        for column in COLUMNS
    )
    return line.getvalue()


def write_whole(path: Path, lines: Iterable[str]) -> None:
    """Replace a file in one step, so that it is never found half written."""
    draft = path.with_name(f".{os.getpid()}.partial")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.writelines(f"{line}\n" for line in lines)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


class RowFile:
    """Rows with a `file_name`, one on each line. Several processes may append at once."""

    def __init__(self, path: Path, is_csv: bool = False) -> None:
        self.path, self.is_csv = path, is_csv
        # Spreadsheets need the byte order mark to read the file as UTF-8.
        self._header = [f"\ufeff{CSV_HEADER}"] if is_csv else []
        self._lock = FileLock(path.with_name(f".{path.name.lstrip('.')}.lock"))

    def __iter__(self) -> Iterator[Row]:
        return (row for row, _ in self._rows_and_lines())

    def append(self, row: Row) -> None:
        """Add a row whole or not at all."""
        line = csv_line(row) if self.is_csv else json_line(row)
        with self._lock, self.path.open("ab", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            text = "".join(f"{item}\n" for item in ([line] if size else [*self._header, line]))
            remaining = text.encode(errors="backslashreplace")
            try:
                while remaining:
                    remaining = remaining[file.write(remaining) :]
            except OSError as error:
                file.truncate(size)
                raise OSError(error.errno, error.strerror, str(self.path)) from error

    def tidy(self) -> None:
        """Sort the rows by name and drop those that a later run replaced. A file with no rows is removed."""
        with self._lock:
            lines: dict[str, list[str]] = {}
            for row, line in self._rows_and_lines():
                earlier = [] if "settings" in row else lines.get(row["file_name"], [])
                lines[row["file_name"]] = [*earlier, line]
            if lines:
                write_whole(
                    self.path.resolve(), self._header + [line for name in sorted(lines) for line in lines[name]]
                )
            else:
                self.path.unlink(missing_ok=True)
        Path(self._lock.lock_file).unlink(missing_ok=True)

    def _rows_and_lines(self) -> Iterator[tuple[Row, str]]:
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            for number, raw in enumerate(file, start=1):
                try:
                    line = raw.decode("utf-8-sig").strip("\r\n")
                    if self.is_csv and number == 1:
                        if line != CSV_HEADER:
                            raise ValueError(f"the header is not {CSV_HEADER}")
                    elif line.strip(" ,"):
                        yield self._parse(line), line
                except (ValueError, csv.Error) as error:
                    if not self._is_torn(raw, number):
                        raise ValueError(
                            f"{self.path}, line {number}: this command did not write it ({error}). "
                            "Move the file away, or choose another."
                        ) from error

    def _is_torn(self, raw: bytes, number: int) -> bool:
        """Whether an unreadable line is the start of a row that a crash cut short."""
        opening = b'{"file_name": '
        began_as_row = number > 1 if self.is_csv else opening.startswith(raw[: len(opening)])
        return began_as_row and not raw.endswith(b"\n")

    def _parse(self, line: str) -> Row:
        if self.is_csv:
            row = dict(zip(COLUMNS, next(csv.reader([line], strict=True)), strict=True))
            if not row[COLUMNS[-1]]:
                raise ValueError("the last cell is empty")
        else:
            row = json.loads(line)
        if not isinstance(row, dict) or not isinstance(row.get("file_name"), str):
            raise ValueError("the row has no file_name")
        return {**row, "file_name": row["file_name"].removeprefix("./")}
