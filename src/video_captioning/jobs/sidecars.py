"""Captions that are whole files: a sidecar beside each video, or one video's subtitles under a given name."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path

from ..reader.companions import SidecarNames
from ..reader.sources import describe, is_url
from ..text.files import TextFileError, read_text
from .destinations import check_free
from .documents import as_document
from .ledger import Ledger, Overwrite, ReplacementRule, StoredCaption, another_job_error, hash_words
from .rows import Row, write_whole


class CaptionFiles:
    """One folder's caption files of one format, and their ledger as it was when this was made."""

    def __init__(self, folder: Path, names: SidecarNames) -> None:
        self.folder, self.output_format = folder, names.output_format
        self.ledger = Ledger(folder, self.output_format)
        self._records: defaultdict[str, list[Row]] = defaultdict(list)
        for record in self.ledger:
            if "sidecar" not in record:  # the first release recorded only the row
                text = as_document(record, self.output_format, record["file_name"])
                record |= {"sidecar": names(folder / record["file_name"]).name, "words": _words(text)}
            self._records[record["sidecar"]].append(record)

    def stored(self, name: str) -> list[StoredCaption]:
        """The author of a file, or nothing if there is no such file."""
        path = self.folder / name
        if not os.path.lexists(path):
            return []
        try:
            words = _words(read_text(path)) if path.is_file() else None
        except TextFileError:
            words = None
        return [StoredCaption.judge(words, self._records.get(name, ()))]

    def write(self, name: str, video: str, row: Row, rule: ReplacementRule) -> None:
        """Store a row as a file. The caller holds the ledger's lock."""
        text = as_document(row, self.output_format, describe(video))
        record = rule.record(video, {"file_name": name, **row, "sidecar": name}, _words(text))
        self.ledger.add(record)
        self._records[name].append(record)
        write_whole(self.folder / name, [text])

    def tidy(self) -> None:
        """Keep one record for each file. The caller holds the ledger's lock."""
        kept = []
        for name, records in sorted(self._records.items()):
            stored = self.stored(name) if len(records) > 1 else []
            kept.append((stored and stored[0].record) or records[-1])
        self.ledger.write(kept)


class Sidecars:
    """A `Destination` that writes clip.txt, or subtitles or chapters, beside each clip."""

    def __init__(self, output_format: str, rule: ReplacementRule) -> None:
        self.rule, self.sidecar = rule, SidecarNames(output_format)
        self._changed_folders: list[Path] = []
        self._current: CaptionFiles | None = None

    def plan(self, videos: Sequence[str]) -> list[str]:
        by_folder: dict[Path, dict[str, str]] = {}
        for video in videos:
            if is_url(video):
                raise ValueError(f"{describe(video)} is a URL, so there is no place for a sidecar beside it.")
            by_folder.setdefault(Path(video).parent.resolve(), {})[Path(video).name] = video
        pending = []
        for folder, by_name in by_folder.items():
            ledger = Ledger(folder, self.sidecar.output_format)
            can_tidy = _is_writable(ledger)
            with ledger.lock if can_tidy else nullcontext():
                files = CaptionFiles(folder, self.sidecar) if os.access(folder, os.R_OK | os.X_OK) else None
                own = [video for video in by_name.values() if not files or self._is_pending(video, files)]
                if files and can_tidy:
                    files.tidy()
            pending += own
            self._changed_folders += [folder] if own else []
        return pending

    def check(self, video: str) -> None:
        if not os.path.exists(video):  # noqa: PTH110 (reading it says why)
            return
        if not os.access(Path(video).parent, os.W_OK):
            raise ValueError(f"Cannot write beside {video}: the folder is read-only.")
        try:
            self._sidecar_of(video).lstat()
        except FileNotFoundError:
            pass
        except OSError as error:  # such as a name that the longer extension makes too long
            raise ValueError(f"Cannot write beside {video}: {error.strerror}.") from error
        self.rule.watch(video)

    def write(self, video: str, row: Row) -> None:
        sidecar, files, overwrite = self._sidecar_of(video), self._current, self.rule.overwrite
        if files is None or files.folder != sidecar.parent:
            files = self._current = CaptionFiles(sidecar.parent, self.sidecar)
        with files.ledger.lock:
            stored = files.stored(sidecar.name)
            is_new = overwrite is not Overwrite.TYPED and any(caption.is_typed for caption in stored)
            if is_new:  # Somebody has written it since the plan: a person, or another job.
                self._current = CaptionFiles(sidecar.parent, self.sidecar)
                stored = self._current.stored(sidecar.name)
            for caption in stored if is_new or not overwrite else ():
                if caption.is_typed or caption.record is None:
                    return
                if not self.rule.provenance.made(caption.record):
                    raise another_job_error(sidecar)
            files.write(sidecar.name, video, {"file_name": Path(video).name, **row}, self.rule)

    def finish(self, failed: Collection[str] = ()) -> None:
        for folder in self._changed_folders:
            if _is_writable(ledger := Ledger(folder, self.sidecar.output_format)):
                with ledger.lock:
                    CaptionFiles(folder, self.sidecar).tidy()

    def _sidecar_of(self, video: str) -> Path:
        return self.sidecar(Path(video).parent.resolve() / Path(video).name)

    def _is_pending(self, video: str, files: CaptionFiles) -> bool:
        if not Path(video).is_file():
            return True
        sidecar = self.sidecar(files.folder / Path(video).name)
        return self.rule.needs_caption(video, files.stored(sidecar.name), sidecar)


class Document:
    """A `Destination` for the subtitles or chapters of one video."""

    def __init__(self, path: Path, output_format: str, rule: ReplacementRule) -> None:
        self.path, self.names, self.rule = path, SidecarNames(output_format), rule

    def plan(self, videos: Sequence[str]) -> list[str]:
        self._files_if_free()
        return list(videos)

    def check(self, video: str) -> None:
        self.rule.watch(video)

    def write(self, video: str, row: Row) -> None:
        real = self.path.resolve()
        with Ledger(real.parent, self.names.output_format).lock:
            files = self._files_if_free()
            files.write(real.name, video, row, self.rule)
            files.tidy()

    def finish(self, failed: Collection[str] = ()) -> None:
        pass

    def _files_if_free(self) -> CaptionFiles:
        real = self.path.resolve()
        files = CaptionFiles(real.parent, self.names)
        if self.rule.overwrite is not Overwrite.TYPED and any(one.is_typed for one in files.stored(real.name)):
            raise ValueError(
                f"{self.path} exists, and a person may have typed or corrected it. "
                "Pass --overwrite-typed to replace it, or write somewhere else."
            )
        check_free(self.path, bool(self.rule.overwrite))
        return files


def _is_writable(ledger: Ledger) -> bool:
    return os.access(ledger.path, os.W_OK) and os.access(ledger.path.parent, os.W_OK)


def _words(text: str) -> str:
    """The hash of a file's words, whatever line ends an editor or Git has given it."""
    return hash_words(text.split())
