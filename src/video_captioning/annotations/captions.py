"""Reads caption files: references, predictions and training captions alike."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..reader.companions import SidecarNames
from ..reader.folders import find_videos
from ..text.files import TextFileError, read_text
from .benchmarks import is_benchmark_file, read_benchmark_captions
from .files import format_suffix, opening_keys, tidy_text
from .splits import ids_in_split, split_folders, split_of_name
from .tables import CAPTION_COLUMNS, Row, column_name, find_header, table_rows

METADATA_NAMES = ("metadata.jsonl", "metadata.csv")
MISSING_SIDECARS_SHOWN = 10
# What pandas and `datasets` write for a list. Their notations differ and cannot be told apart safely.
_PRINTED_LIST = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)


def is_caption_source(path: Path) -> bool:
    """Whether a file or folder is one for `read_captions`, judging a file by its start alone."""
    if path.is_dir():
        return find_metadata(path) != path or any(find_videos(path))
    is_table = format_suffix(path) in (".csv", ".tsv")
    return is_table or "file_name" in map(column_name, opening_keys(path)) or is_benchmark_file(path)


def read_captions(
    path: Path,
    *,
    split: str | None = None,
    lenient: bool = False,
    allow_empty: bool = False,
    videos: Path | None = None,
) -> dict[str, list[str]]:
    """Map each video's name, relative to `home_folder(path)`, to its captions, in the order that they are found.

    Args:
        path: A JSON Lines or CSV file, or an MSR-VTT or MSVD annotation file. A row has `file_name` and one of
            `caption`, `captions` or `text`, which holds a string or a list of strings. Rows with the same
            `file_name` merge. Or a folder: with a metadata file, with a sidecar beside each video, or with such a
            folder for each split.
        split: Needed where there are several. "all" reads them all, and a source with none is all "train".
        lenient: Take a table or folder that has no splits as whichever split is asked for.
        allow_empty: Accept a caption without text, as a model may write.
        videos: Where the videos are, if not with the captions.
    """
    path = find_metadata(path)
    if is_benchmark_file(path):
        return read_benchmark_captions(path, split)
    if path.is_dir() and (parts := split_folders(path)):
        return {  # Only the chosen folders are read, since a test split often has no captions.
            part + name: captions
            for part in ids_in_split(path, parts, split)
            for name, captions in read_captions(
                path / part, split="all", allow_empty=allow_empty, videos=videos and videos / part
            ).items()
        }
    if path.is_dir():
        captions = _read_sidecars(path, allow_empty)
    else:
        captions = _read_rows(path, allow_empty, [path.parent, *([videos] if videos else [])])
    splits = {name: split_of_name(name) for name in captions}
    if not all(splits.values()):
        splits = dict.fromkeys(captions)
    return {name: captions[name] for name in ids_in_split(path, splits, split or "all", lenient)}


def find_metadata(path: Path) -> Path:
    """A folder's metadata file if it has one, or else `path` itself."""
    if not path.exists():
        raise TextFileError(path, "no such file or folder")
    found = [child for child in path.iterdir() if child.name.lower() in METADATA_NAMES] if path.is_dir() else []
    if len(found) > 1:
        raise TextFileError(path, f"the folder has both {' and '.join(METADATA_NAMES)}; name the file to use")
    return found[0] if found else path


def home_folder(path: Path) -> Path:
    """The folder that the names in a caption file or folder are relative to."""
    return path if path.is_dir() else path.parent


def _read_sidecars(folder: Path, allow_empty: bool) -> dict[str, list[str]]:
    sidecar_of = SidecarNames()
    sidecars = {Path(video).relative_to(folder).as_posix(): sidecar_of(video) for video in find_videos(folder)}
    no_metadata = f"the folder has no {' or '.join(METADATA_NAMES)}"
    if not sidecars:
        raise TextFileError(folder, f"{no_metadata}, and no videos")
    if missing := [f"\n  {sidecar}" for sidecar in sidecars.values() if not sidecar.is_file()]:
        raise TextFileError(
            folder,
            f"{no_metadata}, and {len(missing)} of its {len(sidecars)} videos have no caption beside them, "
            f"such as:{''.join(missing[:MISSING_SIDECARS_SHOWN])}",
        )
    captions = {name: [tidy_text(read_text(sidecar))] for name, sidecar in sidecars.items()}
    for name, (caption,) in captions.items():
        if not (caption or allow_empty):
            raise TextFileError(sidecars[name], "the caption is empty")
    return captions


def _read_rows(path: Path, allow_empty: bool, folders: Sequence[Path]) -> dict[str, list[str]]:
    text = read_text(path)
    is_json = format_suffix(path) in (".jsonl", ".json") or text.lstrip().startswith("{")
    captions: dict[str, list[str]] = {}
    for line, fields in _json_rows(path, text) if is_json else _table_rows(path, text):
        try:
            captions.setdefault(_file_name(fields, folders), []).extend(_captions(fields, allow_empty))
        except ValueError as error:
            raise TextFileError(path, str(error), line) from error
    if not captions:
        raise TextFileError(path, "the file holds no captions")
    return captions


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


def _file_name(fields: list[tuple[str, Any]], folders: Sequence[Path]) -> str:
    """The row's name for its video. Outer spaces and backslashes are part of it only if a file has that very name."""
    name = _only_value(fields, ("file_name",))
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"file_name must be a file's name, not {name!r}")
    tidied = name.strip().replace("\\", "/")
    is_literal = tidied != name and any((folder / name).is_file() for folder in folders)
    return posixpath.normpath(Path(name).as_posix() if is_literal else tidied)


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
