"""Where captions go: the terminal, one file, one table, or a file beside each video."""

import json
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

from ..reader.folders import SidecarNames
from ..reader.sources import describe, is_url
from .documents import SIDECAR_SUFFIXES, TIMED_FORMATS, as_document, as_text
from .rows import Row, RowFile, csv_columns, csv_line, json_line, write_whole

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

    def __init__(self, output_format: str, with_names: bool, columns: Collection[str]) -> None:
        self.output_format, self.with_names, self.columns = output_format, with_names, csv_columns(columns)
        self._is_empty = True

    def plan(self, videos: Sequence[str]) -> list[str]:
        if self.output_format == "csv":
            print(",".join(self.columns))
        return list(videos)

    def check(self, video: str) -> None:
        _check_name(video)

    def write(self, video: str, row: Row) -> None:
        row = {"file_name": describe(video), **row}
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

    def finish(self) -> None:
        if self.output_format == "json":
            print("[]" if self._is_empty else "\n]")


class Document:
    """The subtitles or chapters of one video."""

    def __init__(self, path: Path, output_format: str, overwrite: bool) -> None:
        self.path, self.output_format, self.overwrite = path, output_format, overwrite

    def plan(self, videos: Sequence[str]) -> list[str]:
        check_free(self.path, self.overwrite)
        return list(videos)

    def check(self, video: str) -> None:
        pass

    def write(self, video: str, row: Row) -> None:
        write_whole(self.path.resolve(), [as_document(row, self.output_format, describe(video))])

    def finish(self) -> None:
        pass


class Table:
    """A JSON Lines or CSV file. Names are relative to its folder, which makes that folder a videofolder."""

    def __init__(self, rows: RowFile, origin: Row, overwrite: bool) -> None:
        self.rows, self.origin, self.overwrite = rows, origin, overwrite

    def plan(self, videos: Sequence[str]) -> list[str]:
        by_name = {self._name(video): video for video in videos}
        if len({describe(video) for video in videos if is_url(video)}) < sum(map(is_url, videos)):
            raise ValueError("Some URLs differ only after their path, which is all that a row keeps. Download them.")
        done, outside = set(), []
        for name, origin in {row["file_name"]: _origin_of(row) for row in self.rows}.items():
            if origin == _origin_of(self.origin):
                done.add(name)
            elif name not in by_name:
                outside.append(name)
            elif not self.overwrite:
                raise _mixing_error(self.rows.path, origin, self.origin)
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
        paths = {"contact_sheet": self._name(row["contact_sheet"])} if "contact_sheet" in row else {}
        self.rows.append({"file_name": self._name(video), **row, **paths})

    def finish(self) -> None:
        self.rows.tidy()

    def _name(self, video: str) -> str:
        if is_url(video):
            return describe(video)
        path = Path(video)
        return Path(os.path.relpath(path.parent.resolve() / path.name, self.rows.path.parent.resolve())).as_posix()


class Sidecars:
    """clip.txt beside clip.mp4. A hidden ledger in each folder records which run wrote which."""

    def __init__(self, output_format: str, origin: Row, overwrite: bool) -> None:
        self.output_format, self.origin, self.overwrite = output_format, origin, overwrite
        self.sidecar = SidecarNames(SIDECAR_SUFFIXES[output_format])
        self._ledger_name = f".video-captioning{'' if output_format == 'sidecar' else f'.{output_format}'}.jsonl"
        self._ledgers: list[RowFile] = []

    def plan(self, videos: Sequence[str]) -> list[str]:
        by_folder: dict[Path, dict[str, str]] = {}
        for video in videos:
            if is_url(video):
                raise ValueError(f"{describe(video)} is a URL, so there is no place for a sidecar beside it.")
            by_folder.setdefault(Path(video).parent.resolve(), {})[Path(video).name] = video
        pending = []
        for folder, by_name in by_folder.items():
            ledger = RowFile(folder / self._ledger_name)
            written = {row["file_name"]: row for row in ledger}
            pending += [video for name, video in by_name.items() if self._is_pending(video, written.get(name))]
            if folder.is_dir():
                self._ledgers.append(ledger)
        self.finish()
        return pending

    def check(self, video: str) -> None:
        if not os.path.isfile(video):  # noqa: PTH113 (reading it says why)
            return
        if not os.access(Path(video).parent, os.W_OK):
            raise ValueError(f"Cannot write beside {video}: the folder is read-only.")
        try:
            self.sidecar(video).lstat()
        except FileNotFoundError:
            pass
        except OSError as error:  # such as a name that the longer extension makes too long
            raise ValueError(f"Cannot write beside {video}: {error.strerror}.") from error

    def write(self, video: str, row: Row) -> None:
        if self.sidecar(video).exists() and not self.overwrite:  # somebody wrote it while the job ran
            return
        # The ledger comes first: after a crash between the two, a sidecar without a row would pass for the user's.
        RowFile(Path(video).with_name(self._ledger_name)).append({"file_name": Path(video).name, **row})
        write_whole(self.sidecar(video), [as_document(row, self.output_format, video)])

    def finish(self) -> None:
        for ledger in self._ledgers:
            if ledger.path.exists() and os.access(ledger.path.parent, os.W_OK):
                ledger.tidy()

    def _is_pending(self, video: str, written: Row | None) -> bool:
        if not os.path.isfile(video) or not os.path.exists(self.sidecar(video)):  # noqa: PTH110, PTH113 (Path raises)
            return True
        if written is None:
            return self.overwrite
        if _origin_of(written) != _origin_of(self.origin):
            if not self.overwrite:
                raise _mixing_error(self.sidecar(video), _origin_of(written), self.origin)
            return True
        return self.overwrite and (
            self.sidecar(video).read_bytes() != f"{as_document(written, self.output_format, video)}\n".encode()
        )


def check_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise ValueError(f"{path} exists. Pass --overwrite to replace it, or write somewhere else.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: the folder {path.parent} does not exist.")


def _check_name(name: str) -> None:
    if UNWRITABLE_CHARACTER.search(name):
        raise ValueError(f"Cannot list {name!r}: its name has a line break or is not valid UTF-8.")


def _origin_of(row: Row) -> str:
    return " ".join(str(row[key]) for key in ("model", "settings") if key in row)


def _mixing_error(path: Path, theirs: str, origin: Row) -> ValueError:
    return ValueError(
        f"{path} was made by {theirs or 'something else'}, and this run is {_origin_of(origin)}. "
        "Pass --overwrite to replace the earlier captions, or write somewhere else."
    )
