"""Reads caption files: references, predictions and training captions alike."""

import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..text.files import TextFileError, read_text
from .benchmarks import is_benchmark_file, read_benchmark_captions
from .files import format_suffix, ids_in_split, opening_keys, tidy_text
from .tables import Row, column_name, find_header, table_rows

METADATA_NAMES = ("metadata.jsonl", "metadata.csv")
CAPTION_COLUMNS = ("caption", "captions", "text")
# What pandas and `datasets` write for a list. Their notations differ and cannot be told apart safely.
_PRINTED_LIST = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)


def is_caption_file(path: Path) -> bool:
    """Whether a file or folder names videos and their captions for `read_captions`, judging by its start alone."""
    if path.is_dir():
        return any(child.name.lower() in METADATA_NAMES for child in path.iterdir())
    is_table = format_suffix(path) in (".csv", ".tsv")
    return is_table or "file_name" in map(column_name, opening_keys(path)) or is_benchmark_file(path)


def read_captions(path: Path, *, split: str | None = None, allow_empty: bool = False) -> dict[str, list[str]]:
    """Map each video's name, relative to the file's folder, to its captions, in the file's order.

    Args:
        path: A videofolder, a JSON Lines or CSV file, or an MSR-VTT or MSVD annotation file, in UTF-8. A row has
            `file_name` and one of `caption`, `captions` or `text`, which holds a string or a list of strings. Rows
            with the same `file_name` merge.
        split: Needed where the file has several. "all" reads them all, and a file with none is all "train".
        allow_empty: Accept a caption without text, as a model may write.
    """
    path = find_metadata(path)
    if is_benchmark_file(path):
        return read_benchmark_captions(path, split)
    text = read_text(path)
    is_json = format_suffix(path) in (".jsonl", ".json") or text.lstrip().startswith("{")
    captions: dict[str, list[str]] = {}
    for line, fields in _json_rows(path, text) if is_json else _table_rows(path, text):
        try:
            captions.setdefault(_file_name(fields), []).extend(_captions(fields, allow_empty))
        except ValueError as error:
            raise TextFileError(path, str(error), line) from error
    if not captions:
        raise TextFileError(path, "the file holds no captions")
    return {name: captions[name] for name in ids_in_split(path, dict.fromkeys(captions), split)}


def find_metadata(path: Path) -> Path:
    """Return a videofolder's caption file, or `path` if it is a file. File names are relative to its folder."""
    if not path.exists():
        raise TextFileError(path, "no such file or folder")
    if not path.is_dir():
        return path
    found = [child for child in path.iterdir() if child.name.lower() in METADATA_NAMES]
    if not found:
        raise TextFileError(path, f"the folder has no {' or '.join(METADATA_NAMES)}")
    if len(found) > 1:
        raise TextFileError(path, f"the folder has both {' and '.join(METADATA_NAMES)}; name the file to use")
    return found[0]


def _json_rows(path: Path, text: str) -> Iterator[Row]:
    for line, content in enumerate(text.split("\n"), start=1):
        if not content.strip():
            continue
        try:
            record = json.loads(content)
        except json.JSONDecodeError as error:
            cause = f"invalid JSON at column {error.colno} ({error.msg}); each line must hold one whole object"
            raise TextFileError(path, cause, line) from error
        if not isinstance(record, dict):
            raise TextFileError(path, "each line must hold one JSON object, with file_name and caption", line)
        yield line, [(column_name(key), value) for key, value in record.items()]


def _table_rows(path: Path, text: str) -> Iterator[Row]:
    header = find_header(text, lambda columns: "file_name" in columns and not set(columns).isdisjoint(CAPTION_COLUMNS))
    if header is None:
        raise TextFileError(path, f"no header row with file_name and one of {', '.join(CAPTION_COLUMNS)}")
    return table_rows(path, text, header)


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
    return [tidy_text(caption) for caption in captions]
