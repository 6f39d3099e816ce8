"""The hidden record of what jobs wrote, and the one rule for which captions may be replaced.

A caption is the model's only while its words are those of a record that names a model. Any other is a person's:
typed, corrected, or approved by recording it without a model.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..reader import VideoError, open_video
from ..reader.companions import ledger_name, subtitles_beside
from ..reader.identity import file_stamp, sampled_hash
from ..reader.sources import is_url
from .provenance import Provenance
from .rows import Row, RowFile

# A record is a row with these too: a hash of its words, and the hash and stamp of the files that it was made from.
RECORD_KEYS = ("words", "inputs", "stamp")
DURATION_TOLERANCE = 0.1  # seconds


class Overwrite(IntEnum):
    """Which captions a job may replace, besides its own for videos that have changed."""

    NOTHING = 0
    GENERATED = 1  # those of another model or other settings
    TYPED = 2  # and those of people


class Ledger(RowFile):
    """The records of one table, or of a folder's sidecars. Its lock also guards the captions that it records.

    A record is added before its caption is stored, or after a crash the caption would pass for a person's.
    """

    def __init__(self, folder: Path, kind: str) -> None:
        super().__init__(folder / ledger_name(kind))
        # The lock file is never deleted: a process that waits on it would then lock a file that the next cannot see.
        self.lock = FileLock(self.path.with_suffix(".lock"))

    def add(self, record: Row) -> None:
        if not self.can_append():
            self.write(self.read().rows)
        self.append(record)


@dataclass(frozen=True)
class StoredCaption:
    """Who wrote a caption that is on disk. A corrected one has the record of what it was before."""

    record: Row | None
    is_typed: bool

    @classmethod
    def judge(cls, words: str | None, records: Sequence[Row]) -> StoredCaption:
        """The author of the words with this hash, by the records of their place."""
        for record in reversed(records):
            if words and record.get("words") == words:
                return cls(record, is_typed=not record.get("model"))
        return cls(records[-1] if records else None, is_typed=True)


class ReplacementRule:
    """Decides which videos a job captions, and makes the records of their captions.

    Attributes:
        typed: The videos that are passed over because a person captioned them.
        typed_and_changed: Those of them that have changed since the model saw them.
    """

    def __init__(self, provenance: Provenance, overwrite: Overwrite, with_subtitles: bool = False) -> None:
        self.provenance, self.overwrite, self.with_subtitles = provenance, overwrite, with_subtitles
        self.typed: list[str] = []
        self.typed_and_changed: list[str] = []
        self._before_reading: dict[str, object] = {}

    def needs_caption(self, video: str, stored: Sequence[StoredCaption], place: Path) -> bool:
        """Whether a video is to be captioned. Records that are still true are brought up to date.

        Raises:
            ValueError: If that would replace another run's caption, without leave to.
        """
        generated = [caption.record for caption in stored if caption.record and not caption.is_typed]
        if not stored or (self.overwrite is Overwrite.TYPED and len(generated) < len(stored)):
            return True
        if not generated:
            self.typed.append(video)
            if (record := stored[-1].record) and "inputs" in record and not self._is_unchanged(video, record):
                self.typed_and_changed.append(video)
            return False
        if self.provenance.made(generated[-1]):
            return not self._is_unchanged(video, generated[-1])
        if not self.overwrite:
            raise ValueError(
                f"{place} was made by {generated[-1]['model']} {generated[-1]['settings']}, and this run is "
                f"{self.provenance}. Pass --overwrite to replace the earlier captions, or write somewhere else."
            )
        return True

    def watch(self, video: str) -> None:
        """Note a video's state before it is read, since a recording may grow meanwhile."""
        self._before_reading[video] = self._state(video)

    def record(self, video: str, row: Row, words: str) -> Row:
        """The record of a new row. If the video changed while it was read, the record fits no file."""
        identity = {"stamp": self._stamp(video), "inputs": self._hash(video)}
        is_steady = self._before_reading.pop(video, None) == self._state(video)
        return row | {"words": words} | (identity if is_steady else {"inputs": None})

    def _is_unchanged(self, video: str, record: Row) -> bool:
        stamp = self._stamp(video)
        if is_url(video) or (stamp and stamp == record.get("stamp")):
            return True
        inputs = self._hash(video)
        if "inputs" not in record:  # the first release recorded only the duration
            record["inputs"] = inputs if inputs and _lasts(video, record.get("duration")) else None
        if inputs is None or inputs != record["inputs"]:
            return False
        record["stamp"] = stamp
        return True

    def _files(self, video: str) -> list[str | Path]:
        subtitles = subtitles_beside(video) if self.with_subtitles else None
        return [] if is_url(video) else [video, *([subtitles] if subtitles else [])]

    def _stamp(self, video: str) -> str | None:
        return _joined([file_stamp(file) for file in self._files(video)])

    def _hash(self, video: str) -> str | None:
        return _joined([sampled_hash(file) for file in self._files(video)])

    def _state(self, video: str) -> object:
        with suppress(OSError, ValueError):
            return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, self._files(video))]
        return None


def hash_words(*parts: Any) -> str:
    """The hash by which a record knows its caption."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def another_job_error(place: Path) -> ValueError:
    return ValueError(f"Another job, with another model or other settings, is writing {place}. This one stops.")


def _joined(parts: Sequence[str | None]) -> str | None:
    return " ".join(map(str, parts)) if parts and all(parts) else None


def _lasts(video: str, duration: Any) -> bool:
    """Whether a video has the duration in a row. A spreadsheet may have given it a decimal comma, or removed it."""
    try:
        with open_video(video) as opened:
            return abs(opened.duration - float(str(duration).replace(",", "."))) <= DURATION_TOLERANCE
    except VideoError:
        return False
    except ValueError:
        return True
