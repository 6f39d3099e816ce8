"""Where captions go: the terminal, one table, or a text file beside each video."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from ..folders import SidecarNames
from ..sources import describe, is_url
from .rows import CSV_HEADER, Row, RowFile, csv_line, json_line, write_whole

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
        self._json_rows: list[Row] = []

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
        elif self.output_format == "json":
            self._json_rows.append(row)
        else:
            print(csv_line(row) if self.output_format == "csv" else json_line(row), flush=True)

    def finish(self) -> None:
        if self.output_format == "json":
            print(json.dumps(self._json_rows, ensure_ascii=False, indent=2))


class Table:
    """A JSON Lines or CSV file. Names are relative to its folder, which makes that folder a videofolder."""

    def __init__(self, path: Path, is_csv: bool, origin: Row, overwrite: bool) -> None:
        self.rows, self.origin, self.overwrite = RowFile(path, is_csv), origin, overwrite

    def plan(self, videos: Sequence[str]) -> list[str]:
        by_name = {self._name(video): video for video in videos}
        if len({describe(video) for video in videos if is_url(video)}) < sum(map(is_url, videos)):
            raise ValueError("Some URLs differ only after their path, which is all that a row keeps. Download them.")
        done, outside = set(), []
        for name, row in {row["file_name"]: row for row in self.rows}.items():
            if _same_origin(row, self.origin):
                done.add(name)
            elif name not in by_name:
                outside.append(name)
            elif not self.overwrite:
                raise _mixing_error(self.rows.path, row, self.origin)
        if outside:
            raise ValueError(
                f"{self.rows.path} has captions from elsewhere for {len(outside)} files that this run does not cover, "
                f"such as {outside[0]}. Write to another file."
            )
        self.rows.tidy()
        return [video for name, video in by_name.items() if name not in done]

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
        self.sidecar = SidecarNames()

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

    def _is_pending(self, video: str, written: Row | None) -> bool:
        if not os.path.isfile(video) or not self.sidecar(video).exists():  # noqa: PTH113 (Path raises)
            return True
        if self.overwrite:
            text = self.sidecar(video).read_bytes()
            return not (written and _same_origin(written, self.origin) and text == f"{written['caption']}\n".encode())
        if written and not _same_origin(written, self.origin):
            raise _mixing_error(self.sidecar(video), written, self.origin)
        return False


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
