"""What every annotation reader needs: a file's layout, its JSON and the videos that it refers to."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..reader.folders import find_videos, is_video_name
from ..text.files import TextFileError, read_bytes, with_line_feeds

# Enough of a file's start to tell its layout.
OPENING_BYTES = 2**18
_NOT_SPACE = re.compile(r"\S")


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
    """The text on one line, with single spaces and composed accents."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split())


def match_ids(video_ids: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Map each id to the first of the names that spells it: with any folder or video extension, with or without "v_".

    ActivityNet puts "v_" before its ids, and downloaders often leave it out. Ids with no match are left out.
    """
    names = list(names)
    known: dict[str, str] = {}
    for spell in (str, without_video_suffix, lambda name: without_video_suffix(Path(name).name)):
        for name in names:
            known.setdefault(spell(name), name)
    matches = {}
    for video_id in video_ids:
        stem = without_video_suffix(video_id)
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


def without_video_suffix(name: str) -> str:
    """The name without its extension, if that is a video's. An id may hold a dot of its own."""
    return name.rpartition(".")[0] if is_video_name(Path(name).name) else name
