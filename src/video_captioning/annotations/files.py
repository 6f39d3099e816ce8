"""What every annotation reader needs: a file's layout, its JSON, its splits and the videos that it refers to."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..reader.folders import find_videos, is_video_name
from ..text.files import TextFileError, read_bytes, read_text, with_line_feeds

# Enough of a file's start to tell its layout.
OPENING_BYTES = 2**18
_NOT_SPACE = re.compile(r"\S")
_SPLIT_LIST = re.compile(r"(train|val|dev|test)_(?:id|list)\.txt")


def read_opening(path: Path) -> str:
    """The ASCII characters at the start of a file, which tell its layout in any encoding. A folder has none."""
    content = read_bytes(path, OPENING_BYTES) if path.is_file() else b""
    return with_line_feeds(content.replace(b"\0", b"").decode("ascii", errors="ignore"))


def opening_keys(path: Path) -> set[str]:
    """The keys near the start of a JSON or JSON Lines file. Any other file has none."""
    is_json = format_suffix(path) in (".json", ".jsonl")
    return set(re.findall(r'"([\w -]+)"\s*:', read_opening(path))) if is_json else set()


def format_suffix(path: Path) -> str:
    """The extension that names the format: ".json" for "A.JSON.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def json_values(path: Path, text: str) -> Iterator[Any]:
    """The one value of a JSON file, or each value of a JSON Lines file."""
    decoder, position = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise TextFileError(path, f"invalid JSON at column {error.colno} ({error.msg})", error.lineno) from error
        except RecursionError as error:
            raise TextFileError(path, "the JSON is nested too deeply") from error
        yield value


def parse_objects(value: Any, name: str) -> list[dict[str, Any]]:
    if not isinstance(value, list | tuple) or not all(isinstance(item, dict) for item in value):
        raise ValueError(f"{name} must be a list of objects, not {value!r:.40}")
    return list(value)


@contextmanager
def reading_record(path: Path, record: str) -> Iterator[None]:
    """Report a missing key or an unusable value with the file and the record."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise TextFileError(path, f"{record}: {cause}") from error


def tidy_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def match_ids(video_ids: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Map each id to the first of the names that spells it: with any folder or video extension, with or without "v_".

    ActivityNet puts "v_" before its ids, and downloaders often leave it out. Ids with no match are left out.
    """
    names = list(names)
    known: dict[str, str] = {}
    for spell in (str, _without_suffix, lambda name: _without_suffix(Path(name).name)):
        for name in names:
            known.setdefault(spell(name), name)
    matches = {}
    for video_id in video_ids:
        stem = _without_suffix(video_id)
        if spellings := [text for text in (video_id, stem, f"v_{stem}", stem.removeprefix("v_")) if text in known]:
            matches[video_id] = known[spellings[0]]
    return matches


def find_video_files(folder: str | Path, video_ids: Iterable[str]) -> dict[str, Path]:
    """Map each id that has a video anywhere below a folder to that file. Of several copies, the nearest is taken."""
    videos = sorted(
        (Path(video).relative_to(folder) for video in find_videos(folder)), key=lambda path: len(path.parts)
    )
    return {
        video_id: Path(folder, name) for video_id, name in match_ids(video_ids, map(Path.as_posix, videos)).items()
    }


def listed_splits(folder: Path) -> dict[str, str]:
    """Each video's split, from lists of ids such as ViTT's `dev_id.txt` or MSVD's `test_list.txt`."""
    lists = {
        path: match[1] for path in sorted(folder.iterdir()) if (match := _SPLIT_LIST.fullmatch(path.name.lower()))
    }
    return {_without_suffix(name): split for path, split in lists.items() for name in read_text(path).split()}


def ids_in_split(path: Path, splits: Mapping[str, str | None], split: str | None) -> list[str]:
    """The ids in one split, under any usual name for it, or in "all". A file with no splits is all "train".

    Args:
        splits: Each id's split, if it has one.
        split: May be left out unless there are several, so that training and test videos never mix by accident.
    """
    present = sorted({name for name in splits.values() if name})
    if split == "all" or (split is None and len(present) <= 1) or (not present and _split_name(split) == "train"):
        return list(splits)
    chosen = [video_id for video_id, name in splits.items() if name and _split_name(name) == _split_name(split)]
    if not chosen:
        problem = "choose a split" if split is None else f"no video is in the split {split!r}"
        raise TextFileError(path, f"{problem}; the choices are {', '.join([*present, 'all'])}")
    return chosen


def _split_name(spelling: str | None) -> str:
    name = str(spelling).strip().lower()
    return "validation" if name in ("val", "valid", "validate", "dev") else name.removesuffix("ing")


def _without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if is_video_name(Path(name).name) else name
