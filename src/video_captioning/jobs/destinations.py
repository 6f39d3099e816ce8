"""What a job needs from the place where its captions go, and the simplest such place: standard output."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

from .documents import TIMED_FORMATS, as_document, as_text
from .names import check_name, listed_name
from .rows import Row, csv_columns, csv_line, json_line


class Destination(Protocol):
    """Stores a job's rows. One process plans and finishes; every process checks and writes."""

    def plan(self, videos: Sequence[str]) -> list[str]:
        """The videos that still need a caption. Raises ValueError where going on would mix two runs' captions."""

    def check(self, video: str) -> None:
        """Raise ValueError if this video's caption could not be stored. Called before the video is read."""

    def write(self, video: str, row: Row) -> None:
        """Store a video's row."""

    def finish(self, failed: Collection[str] = ()) -> None:
        """Tidy up, once every planned video has been written or has failed."""


class Terminal:
    """A `Destination` that prints."""

    def __init__(self, output_format: str, with_names: bool, columns: Collection[str]) -> None:
        self.output_format, self.with_names, self.columns = output_format, with_names, csv_columns(columns)
        self._is_empty = True

    def plan(self, videos: Sequence[str]) -> list[str]:
        if self.output_format == "csv":
            print(",".join(self.columns))
        return list(videos)

    def check(self, video: str) -> None:
        check_name(listed_name(video))

    def write(self, video: str, row: Row) -> None:
        row = {"file_name": listed_name(video), **row}
        if self.output_format == "text":
            print(as_text(row, self.with_names), flush=True)
        elif self.output_format == "json":
            item = json.dumps([row], ensure_ascii=False, indent=2).removeprefix("[").removesuffix("\n]")
            print("[" if self._is_empty else ",", item, sep="", end="", flush=True)
        elif self.output_format in TIMED_FORMATS:
            print(as_document(row, self.output_format, row["file_name"]), flush=True)
        else:
            print(csv_line(row, self.columns) if self.output_format == "csv" else json_line(row), flush=True)
        self._is_empty = False

    def finish(self, failed: Collection[str] = ()) -> None:
        if self.output_format == "json":
            print("[]" if self._is_empty else "\n]")


def check_free(path: Path, overwrite: bool) -> None:
    """Raise ValueError unless a file can be written there."""
    if path.exists() and not overwrite:
        raise ValueError(f"{path} exists. Pass --overwrite to replace it, or write somewhere else.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: the folder {path.parent} does not exist.")
