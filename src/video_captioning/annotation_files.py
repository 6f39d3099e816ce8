"""What every annotation reader needs: the file's text, its JSON, errors that name it, and the videos it refers to."""

import gzip
import json
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .folders import find_videos, is_video_name

MAX_BYTES = 2**30
# Enough of a file's start to tell its layout.
OPENING_BYTES = 2**18
_NOT_SPACE = re.compile(r"\S")


class AnnotationError(ValueError):
    """An annotation file that cannot be used; the message names the file, the line and the cause."""

    def __init__(self, path: Path, cause: str, line: int | None = None) -> None:
        super().__init__(f"{path}: {cause}" if line is None else f"{path}, line {line}: {cause}")


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, gzipped if its name says so, with every line ending in a line feed."""
    content = _read_bytes(path, MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise AnnotationError(path, f"the text is larger than the limit of {MAX_BYTES // 2**20} MiB; split the file")
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise AnnotationError(path, "the text is not UTF-8; save the file as UTF-8", line) from error


def read_opening(path: Path) -> str:
    """The start of a file as text, or nothing for a path that is not a file."""
    return _read_bytes(path, OPENING_BYTES).decode("utf-8-sig", errors="replace") if path.is_file() else ""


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
            raise AnnotationError(path, f"invalid JSON at column {error.colno} ({error.msg})", error.lineno) from error
        yield value


def tidy_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def id_spellings(name: str) -> list[str]:
    """A video's id or file name as given, then as other lists may spell it: ActivityNet puts "v_" before its ids."""
    stem = name.rpartition(".")[0] if is_video_name(Path(name).name) else name
    return [name, stem, f"v_{stem}", stem.removeprefix("v_")]


def find_video_files(folder: str | Path, video_ids: Iterable[str]) -> dict[str, Path]:
    """Map each id to its video, anywhere below a folder. Ids that have none are left out.

    The file may have any video extension, with or without "v_" before the id. Of several copies, the one nearest the
    folder is taken.
    """
    files: dict[str, Path] = {}
    for video in sorted(map(Path, find_videos(folder)), key=lambda video: len(video.parts)):
        for name in (video.relative_to(folder).as_posix(), video.name, video.stem):
            files.setdefault(name, video)
    matches = {name: [files[spelling] for spelling in id_spellings(name) if spelling in files] for name in video_ids}
    return {name: videos[0] for name, videos in matches.items() if videos}


def _read_bytes(path: Path, limit: int) -> bytes:
    if not path.is_file():
        raise AnnotationError(path, "this is a folder; name the file" if path.is_dir() else "no such file or folder")
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return file.read(limit)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise AnnotationError(path, f"the gzip data is damaged ({error})") from error
