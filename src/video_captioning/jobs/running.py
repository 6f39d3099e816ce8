"""Runs a captioning job: plans it, shares it out, and stores each caption or reports why there is none."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ..reader.companions import subtitles_beside
from ..reader.folders import LeftOut, find_videos
from ..reader.sources import describe
from .destinations import Destination
from .documents import note
from .ledger import ReplacementRule
from .names import listed_name
from .processes import ProcessGroup
from .rows import Row, RowFile
from .sheet_files import SheetFiles

type Outcomes = Iterable[tuple[str, Row]]


def list_videos(paths: Sequence[str], is_quiet: bool = False) -> list[str]:
    """Each folder's videos, and anything else as it was given, once each. A note says what was left out."""
    videos, left_out, notes = dict[str, None](), LeftOut(), []
    for path in paths:
        found = list(find_videos(path, left_out)) if os.path.isdir(path) else [path]  # noqa: PTH112 (Path("") is one)
        if not found:
            notes.append(f"{path} holds no video files. To caption still images, name them.")
        videos.update(dict.fromkeys(found))
    for text in () if is_quiet else filter(None, [*notes, str(left_out)]):
        note(text)
    if not videos:
        raise ValueError("There is nothing to caption.")
    return list(videos)


class ErrorList:
    """Names each failed video on standard error and, if it can, in a file. A job goes on without the file."""

    def __init__(self, path: Path | None) -> None:
        self.file = RowFile(path) if path else None
        self.failures: list[tuple[str, Row]] = []

    def check(self) -> None:
        """Raise ValueError if the file holds anything but errors."""
        if self.file and any("error" not in row for row in self.file):
            raise ValueError(f"{self.file.path} is not a list of errors. Choose another file with --errors.")

    def add(self, video: str, error: str) -> None:
        name = describe(video)
        row = {"file_name": listed_name(video), "error": error}
        if name not in error and repr(name) not in error:
            row["error"] = f"{name}: {error}"
        note(f"error: {row['error']}")
        self.failures.append((video, row))
        self._try(lambda file: file.append(row))

    def replace(self, rows: Iterable[Row]) -> None:
        """Make these the whole list. With none, the file is removed."""
        listed = sorted(rows, key=lambda row: row["file_name"])
        if self.file and (listed or self.file.path.exists()):
            self._try(lambda file: file.write(listed))

    def _try(self, action: Callable[[RowFile], None]) -> None:
        try:
            if self.file:
                action(self.file)
        except OSError as error:
            note(f"Cannot list the errors in {error.filename}: {error.strerror}. Name another file with --errors.")
            self.file = None


@dataclass(frozen=True)
class CaptionJob:
    """Captions videos with one call of a pipeline.

    Attributes:
        captioner: The pipeline, with the job's options as its defaults.
        rule: Which stored captions to replace. It is None for a job that stores none and prints no provenance.
        expects_subtitles: Say when a video has none beside it.
        progress: Wraps the outcomes, whose number it is given.
    """

    captioner: Any
    destination: Destination
    errors: ErrorList
    group: ProcessGroup
    rule: ReplacementRule | None = None
    sheets: SheetFiles | None = None
    prefix: str = ""
    expects_subtitles: bool = False
    progress: Callable[[Outcomes, int], Outcomes] = lambda outcomes, total: outcomes

    def run(self, videos: Sequence[str], **options: Any) -> int:
        """Store each caption as it is ready, and return how many videos failed. `options` go to the pipeline."""
        share = self.group.share(lambda: self._plan(videos))
        provenance = self.rule.provenance.as_row() if self.rule else {}
        for video, row in self.progress(self._outcomes(share, options), len(share)):
            with tqdm.external_write_mode():
                if "error" in row:
                    self.errors.add(video, row["error"])
                    continue
                if self.expects_subtitles and not subtitles_beside(video):
                    note(f"{describe(video)} has no subtitles beside it: captioning what is seen.")
                if self.sheets:
                    row["contact_sheet"] = self.sheets.save(video, row["contact_sheet"])
                self.destination.write(video, row | provenance)
        failures = dict(self.group.gather(self.errors.failures))
        if self.group.is_leader:
            self.destination.finish(failures)
            self.errors.replace(failures.values())
            if failures and self.errors.file:
                note(f"{len(failures)} of {len(videos)} videos failed; {self.errors.file.path} lists them.")
        return len(failures)

    def _plan(self, videos: Sequence[str]) -> list[str]:
        self.errors.check()
        pending = self.destination.plan(videos)
        if self.sheets:
            self.sheets.plan(videos, pending)
        self.errors.replace(())  # every file that failed is tried again
        if len(pending) < len(videos):
            note(f"Keeping the captions of {len(videos) - len(pending)} of {len(videos)} videos.")
        if self.rule and self.rule.typed:
            note(f"People typed or corrected {len(self.rule.typed)} of them. Only --overwrite-typed replaces those.")
            for video in self.rule.typed_and_changed:
                note(f"{video} has changed, so its corrected caption may no longer fit.")
        return pending

    def _outcomes(self, videos: Sequence[str], options: dict[str, Any]) -> Iterator[tuple[str, Row]]:
        """Each video with its row, which has only an "error" if it failed."""
        storable = []
        for video in videos:
            try:
                self.destination.check(video)
                storable.append(video)
            except ValueError as error:
                yield video, {"error": str(error)}
        results = self.captioner(iter(storable), return_duration=True, return_errors=True, **options)
        for video, (result, *_) in zip(storable, results, strict=True):
            caption = {} if "error" in result else {"caption": f"{self.prefix} {result.pop('generated_text')}".strip()}
            yield video, _rounded(caption | result)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return round(value, 3) if isinstance(value, float) else value
