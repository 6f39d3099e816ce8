"""Reads the caption files of a videofolder: references, predictions and training captions alike."""

import csv
import io
import json
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

METADATA_NAMES = ("metadata.jsonl", "metadata.csv")
CAPTION_COLUMNS = ("caption", "captions", "text")
_DELIMITERS = ",;\t|"
# What pandas and `datasets` write for a list. Their notations differ and cannot be told apart safely.
_PRINTED_LIST = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)

# A line number, and that row's (column, value) pairs.
_Row = tuple[int, list[tuple[str, Any]]]


class AnnotationError(ValueError):
    """A caption file that cannot be used; the message names the file, the line and the cause."""

    def __init__(self, path: Path, cause: str, line: int | None = None) -> None:
        super().__init__(f"{path}: {cause}" if line is None else f"{path}, line {line}: {cause}")


def read_captions(path: Path, *, allow_empty: bool = False) -> dict[str, list[str]]:
    """Map each `file_name` to its captions, in the file's order.

    Args:
        path: A videofolder, or a JSON Lines or CSV file in UTF-8. A row has `file_name` and one of `caption`,
            `captions` or `text`, which holds a string or a list of strings. Rows with the same `file_name` merge.
        allow_empty: Accept a caption without text, as a model may write.
    """
    path = find_metadata(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise AnnotationError(path, "the text is not UTF-8; save the file as UTF-8", line) from error

    is_json = path.suffix.lower() in (".jsonl", ".json") or text.lstrip().startswith("{")
    captions: dict[str, list[str]] = {}
    for line, fields in _json_rows(path, text) if is_json else _table_rows(path, text):
        try:
            captions.setdefault(_file_name(fields), []).extend(_captions(fields, allow_empty))
        except ValueError as error:
            raise AnnotationError(path, str(error), line) from error
    if not captions:
        raise AnnotationError(path, "the file holds no captions")
    return captions


def find_metadata(path: Path) -> Path:
    """Return a videofolder's caption file, or `path` if it is a file. File names are relative to its folder."""
    if not path.exists():
        raise AnnotationError(path, "no such file or folder")
    if not path.is_dir():
        return path
    found = [child for child in path.iterdir() if child.name.lower() in METADATA_NAMES]
    if not found:
        raise AnnotationError(path, f"the folder has no {' or '.join(METADATA_NAMES)}")
    if len(found) > 1:
        raise AnnotationError(path, f"the folder has both {' and '.join(METADATA_NAMES)}; name the file to use")
    return found[0]


def _json_rows(path: Path, text: str) -> Iterator[_Row]:
    for line, content in enumerate(text.split("\n"), start=1):
        if not content.strip():
            continue
        try:
            record = json.loads(content)
        except json.JSONDecodeError as error:
            cause = f"invalid JSON at column {error.colno} ({error.msg}); each line must hold one whole object"
            raise AnnotationError(path, cause, line) from error
        if not isinstance(record, dict):
            raise AnnotationError(path, "each line must hold one JSON object, with file_name and caption", line)
        yield line, [(_column_name(key), value) for key, value in record.items()]


def _table_rows(path: Path, text: str) -> Iterator[_Row]:
    lines = io.StringIO(text).readlines()
    header_line, delimiter, header = _find_header(path, lines)
    reader = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                cause = f"more cells than the header has; put a caption that contains {delimiter!r} in double quotes"
                raise AnnotationError(path, cause, line)
            repeats_header = list(map(_column_name, cells)) == header
            if any(cell.strip() for cell in cells) and not repeats_header:
                yield line, list(zip(header, cells, strict=False))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise AnnotationError(path, f"unbalanced double quotes ({error})", line) from error


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Return the header's line number, delimiter and columns. Titles and notes may stand above it."""
    for line, content in enumerate(lines, start=1):
        for delimiter in _DELIMITERS:
            columns = [_column_name(cell) for cell in content.split(delimiter)]
            if "file_name" in columns and any(column in CAPTION_COLUMNS for column in columns):
                return line, delimiter, columns
    raise AnnotationError(path, f"no header row with file_name and one of {', '.join(CAPTION_COLUMNS)}")


def _column_name(spelling: str) -> str:
    letters = re.sub(r"[\s_\"-]", "", spelling.lower())
    return "file_name" if letters == "filename" else letters


def _only_value(fields: list[tuple[str, Any]], columns: tuple[str, ...]) -> Any:
    found = [(column, value) for column, value in fields if column in columns and value is not None]
    if not found:
        raise ValueError(f"the row has no {' or '.join(columns)}")
    if len(found) > 1:
        raise ValueError(f"the row has both {found[0][0]} and {found[1][0]}; keep one")
    return found[0][1]


def _file_name(fields: list[tuple[str, Any]]) -> str:
    name = _only_value(fields, ("file_name",))
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"file_name must be a file's name, not {name!r}")
    return posixpath.normpath(name.strip().replace("\\", "/"))


def _captions(fields: list[tuple[str, Any]], allow_empty: bool) -> list[str]:
    value = _only_value(fields, CAPTION_COLUMNS)
    captions = value if isinstance(value, list) else [value]
    if not all(isinstance(caption, str) for caption in captions):
        raise ValueError(f"a caption must be a string or a list of strings, not {value!r}")
    if isinstance(value, str) and _PRINTED_LIST.fullmatch(value.strip()):
        raise ValueError("the caption is a list written as text; give each caption its own row")
    if not captions or not (allow_empty or all(caption.strip() for caption in captions)):
        raise ValueError("the caption is empty")
    return [" ".join(unicodedata.normalize("NFC", caption).split()) for caption in captions]
