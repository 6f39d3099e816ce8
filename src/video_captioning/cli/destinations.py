"""Where captions go: the terminal, one table, or a text file beside each video."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Protocol

from ..sources import describe, is_url
from .rows import CSV_HEADER, Row, RowFile, csv_line, json_line, write_whole
from .walking import is_video_name

LEDGER_NAME = ".video-captioning.jsonl"
UNWRITABLE_CHARACTER = re.compile("[\r\n\ud800-\udfff]")


class Destination(Protocol):
    def plan(self, videos: Sequence[str]) -> list[str]:
        """The videos that still need a caption. Raises ValueError where going on would mix two runs' captions."""

    def check(self, video: str) -> None:
        """Raise ValueError if this video's caption could not be stored."""

    def write(self, video: str, row: Row) -> None: ...

    def finish(self) -> None: ...


class Terminal:
    """Standard output."""

    def __init__(self, output_format: str, with_names: bool) -> None:
        self.output_format, self.with_names = output_format, with_names

    def plan(self, videos: Sequence[str]) -> list[str]:
        if self.output_format == "csv":
            print(CSV_HEADER)
        return list(videos)

    def check(self, video: str) -> None:
        _check_name(video)

    def write(self, video: str, row: Row) -> None:
        row = {"file_name": describe(video), **row}
        if self.output_format == "text":
            print(f"{row['file_name']}: {row['caption']}" if self.with_names else row["caption"], flush=True)
        else:
            print(csv_line(row) if self.output_format == "csv" else json_line(row), flush=True)

    def finish(self) -> None:
        pass


class Table:
    """A JSON Lines or CSV file. Names are relative to its folder, which makes that folder a videofolder."""

    def __init__(self, path: Path, is_csv: bool, origin: Row, overwrite: bool) -> None:
        self.rows, self.origin, self.overwrite = RowFile(path, is_csv), origin, overwrite

    def plan(self, videos: Sequence[str]) -> list[str]:
        by_name = {self._name(video): video for video in videos}
        if len({describe(video) for video in videos if is_url(video)}) < sum(map(is_url, videos)):
            raise ValueError("Some URLs differ only after their path, which is all that a row keeps. Download them.")
        for row in self.rows:
            if _same_origin(row, self.origin):
                by_name.pop(row["file_name"], None)
            elif not self.overwrite:
                raise _mixing_error(self.rows.path, row, self.origin)
        self.rows.tidy(keep=lambda row: _same_origin(row, self.origin))
        return list(by_name.values())

    def check(self, video: str) -> None:
        _check_name(self._name(video))

    def write(self, video: str, row: Row) -> None:
        self.rows.append({"file_name": self._name(video), **row})

    def finish(self) -> None:
        self.rows.tidy()

    def _name(self, video: str) -> str:
        if is_url(video):
            return describe(video)
        path = Path(video)
        return Path(os.path.relpath(path.parent.resolve() / path.name, self.rows.path.parent.resolve())).as_posix()


class Sidecars:
    """clip.txt beside clip.mp4. A hidden ledger in each folder records which run wrote which."""

    def __init__(self, origin: Row, overwrite: bool) -> None:
        self.origin, self.overwrite = origin, overwrite
        self._ledgers: list[RowFile] = []
        self._stem_counts = cache(_stem_counts)

    def plan(self, videos: Sequence[str]) -> list[str]:
        by_folder: dict[Path, dict[str, str]] = {}
        for video in videos:
            if is_url(video):
                raise ValueError(f"{describe(video)} is a URL, so there is no place for a sidecar beside it.")
            by_folder.setdefault(Path(video).parent.resolve(), {})[Path(video).name] = video
        pending = []
        for folder, by_name in by_folder.items():
            ledger = RowFile(folder / LEDGER_NAME)
            written = {row["file_name"]: row for row in ledger}
            pending += [video for name, video in by_name.items() if self._is_pending(video, written.get(name))]
            if folder.is_dir():
                self._ledgers.append(ledger)
        self.finish()
        return pending

    def check(self, video: str) -> None:
        if not os.access(Path(video).parent, os.W_OK) and Path(video).exists():
            raise ValueError(f"Cannot write beside {video}: the folder is read-only.")

    def write(self, video: str, row: Row) -> None:
        write_whole(self.sidecar(video), [row["caption"]])
        RowFile(Path(video).with_name(LEDGER_NAME)).append({"file_name": Path(video).name, **row})

    def finish(self) -> None:
        for ledger in self._ledgers:
            if ledger.path.exists() and os.access(ledger.path.parent, os.W_OK):
                ledger.tidy()

    def sidecar(self, video: str) -> Path:
        """a.txt, or a.mp4.txt if another file could claim a.txt."""
        path = Path(video)
        is_shared = (
            not is_video_name(path.name)  # a still, named on the command line
            or is_video_name(path.stem)
            or self._stem_counts(path.parent)[path.stem.casefold()] > 1
        )
        return path.with_name(f"{path.name if is_shared else path.stem}.txt")

    def _is_pending(self, video: str, written: Row | None) -> bool:
        if not Path(video).is_file() or not self.sidecar(video).exists():
            return True
        if self.overwrite:
            text = self.sidecar(video).read_bytes()
            return not (written and _same_origin(written, self.origin) and text == f"{written['caption']}\n".encode())
        if written and not _same_origin(written, self.origin):
            raise _mixing_error(self.sidecar(video), written, self.origin)
        return False


def _stem_counts(folder: Path) -> Counter[str]:
    return Counter(path.stem.casefold() for path in folder.iterdir() if is_video_name(path.name))


def _check_name(name: str) -> None:
    if UNWRITABLE_CHARACTER.search(name):
        raise ValueError(f"Cannot list {name!r}: its name has a line break or is not valid UTF-8.")


def _same_origin(row: Row, origin: Row) -> bool:
    return all(row.get(key) == value for key, value in origin.items())


def _mixing_error(path: Path, row: Row, origin: Row) -> ValueError:
    theirs = " ".join(str(row[key]) for key in origin if key in row) or "something else"
    return ValueError(
        f"{path} was made by {theirs}, and this run is {' '.join(origin.values())}. "
        "Pass --overwrite to replace the earlier captions, or write somewhere else."
    )
