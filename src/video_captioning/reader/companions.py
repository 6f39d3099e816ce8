"""Names the text files that belong beside a video: its subtitles and its sidecars."""

import json
import os
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .folders import PICTURE_SUFFIXES, is_video_name

# Events never take the name of a video's real subtitles.
SIDECAR_SUFFIXES = {"sidecar": ".txt", "vtt": ".events.vtt", "srt": ".events.srt", "chapters": ".chapters.txt"}
# Data sets of pictures and of sound also keep the caption of a.jpg or a.wav in a.txt.
_CAPTIONED_SUFFIXES = (*PICTURE_SUFFIXES, ".aac", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav")
_USUAL_SUBTITLE_SUFFIXES = (".srt", ".vtt", ".en.srt", ".en.vtt")
# The models read English. Downloaders and media servers put the language, and notes on the track, after the name.
_SUBTITLE_NAME = re.compile(
    r"(?P<video>.+?)(\.(en|eng|english)(-[\w-]+|_[a-z]{2})?(\.(cc|default|forced|hi|sdh))*)?\.(srt|vtt)", re.IGNORECASE
)
# A large folder's listing serves this long for each entry, so listing stays a small part of any job.
_SECONDS_PER_ENTRY = 0.002
_LARGE_FOLDER = 100


@dataclass(frozen=True)
class _Listing:
    """A folder's names, and the best subtitles for each video's name or stem."""

    names: frozenset[str]
    subtitles: dict[str, str]
    expiry: float


_last_listing: dict[Path, _Listing] = {}


def subtitles_beside(video: str | os.PathLike) -> Path | None:
    """The English subtitles that a player would load with a video: a.srt, a.en-US.vtt or a.eng.srt for a.mp4."""
    path = Path(video)
    bases = (path.name, path.stem)
    for name in (base + suffix for base in bases for suffix in _USUAL_SUBTITLE_SUFFIXES):
        if (path.parent / name).is_file():
            return path.parent / name
    subtitles = _listing_with(path.absolute()).subtitles
    found = (path.parent / subtitles[base] for base in bases if base in subtitles)
    return next(filter(Path.is_file, found), None)


def _listing_with(video: Path) -> _Listing:
    listing = _last_listing.get(video.parent)
    if listing and video.name in listing.names and time.monotonic() < listing.expiry:
        return listing
    try:
        names = os.listdir(video.parent)  # noqa: PTH208
    except OSError, ValueError:
        return _Listing(frozenset(), {}, 0)
    matches = (_SUBTITLE_NAME.fullmatch(name) for name in names if name.lower().endswith((".srt", ".vtt")))
    subtitles: dict[str, str] = {}
    # A forced track has only the lines that are spoken in another language.
    for match in sorted(filter(None, matches), key=lambda match: (".forced." in match[0].lower(), match[0])):
        subtitles.setdefault(match["video"], match[0])
    listing = _Listing(frozenset(names), subtitles, time.monotonic() + _SECONDS_PER_ENTRY * len(names))
    if len(names) >= _LARGE_FOLDER:
        _last_listing.clear()
        _last_listing[video.parent] = listing
    return listing


def ledger_name(kind: str) -> str:
    """The name of the hidden file in which jobs record a folder's sidecars of one format, or one table's rows."""
    return f".video-captioning{'' if kind == 'sidecar' else f'.{kind}'}.jsonl"


@dataclass(frozen=True)
class _Claims:
    """Which files of one folder could own a sidecar."""

    video_stems: Counter[str]
    other_stems: set[str]
    recorded: dict[str, str | None]  # each video's sidecar, or None where the ledger does not name it
    recorded_stems: Counter[str]


class SidecarNames:
    """Gives a video's sidecar: a.txt, or a.mp4.txt if another file could claim a.txt. Lists each folder once.

    A sidecar that a job wrote stays its video's when a neighbour comes or goes.
    """

    def __init__(self, output_format: str = "sidecar") -> None:
        self.output_format, self.suffix = output_format, SIDECAR_SUFFIXES[output_format]
        self._claims: dict[Path, _Claims] = {}

    def __call__(self, video: str | Path) -> Path:
        path = Path(video)
        if path.parent not in self._claims:
            self._claims[path.parent] = self._read_claims(path.parent)
        claims, stem = self._claims[path.parent], path.stem.casefold()
        short, full = (path.with_name(base + self.suffix) for base in (path.stem, path.name))
        if not is_video_name(path.name) or is_video_name(path.stem):
            return full
        for sidecar in (short, full):
            if claims.recorded.get(path.name) == sidecar.name and sidecar.exists():
                return sidecar
        # a.chapters.txt could also be the caption of a.chapters.mp4.
        videos = sum(claims.video_stems[claimed] for claimed in {stem, short.stem.casefold()})
        if videos <= 1 and short.stem.casefold() not in claims.other_stems:
            return short
        # The first release recorded no names, and fewer kinds of file made it choose the full one.
        is_unnamed = claims.recorded.get(path.name, "") is None and claims.recorded_stems[stem] == 1
        return short if is_unnamed and short.exists() and not full.exists() else full

    def _read_claims(self, folder: Path) -> _Claims:
        files, recorded = list(folder.iterdir()), {}
        with suppress(OSError), (folder / ledger_name(self.output_format)).open("rb") as ledger:
            for line in ledger:
                with suppress(ValueError, KeyError, TypeError):  # a line that a crash cut short
                    record = json.loads(line)
                    recorded[record["file_name"]] = record.get("sidecar")
        return _Claims(
            Counter(file.stem.casefold() for file in files if is_video_name(file.name)),
            {file.stem.casefold() for file in files if file.suffix.lower() in _CAPTIONED_SUFFIXES},
            recorded,
            Counter(Path(name).stem.casefold() for name in recorded),
        )
