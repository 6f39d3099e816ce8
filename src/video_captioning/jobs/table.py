"""A job's table: a JSON Lines or CSV file that people may also edit."""

import json
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..annotations.tables import CAPTION_COLUMNS, column_name
from ..text.subtitles import one_line
from .documents import note
from .ledger import RECORD_KEYS, Ledger, Overwrite, ReplacementRule, StoredCaption, another_job_error, hash_words
from .names import TableNames, check_name
from .rows import OWN_COLUMNS, Contents, Row, RowFile, write_whole


@dataclass(frozen=True)
class _Entry:
    """A row and its author."""

    row: Row
    stored: StoredCaption

    @property
    def is_blank(self) -> bool:
        """Whether a person left the caption out, for the model to write."""
        cells = (value for column, value in self.row.items() if column_name(column) in (*CAPTION_COLUMNS, "chunks"))
        return self.stored.is_typed and not any(str(value or "").strip() for value in cells)

    @property
    def generated(self) -> Row | None:
        """The record, if the model wrote the row."""
        return None if self.stored.is_typed else self.stored.record


class Table:
    """A `Destination` with a row for each video. Rows and columns that people add stay as they are.

    A row whose run is in no ledger, as those of the first release are, may have been corrected. It is
    taken for the model's, and when it is replaced it moves to a file beside the table.
    """

    def __init__(self, rows: RowFile, rule: ReplacementRule) -> None:
        self.rows, self.rule, self.names = rows, rule, TableNames(rows.path)
        real = rows.path.resolve()
        self.ledger = Ledger(real.parent, real.name)
        self._claim = self.ledger.path.with_suffix(".job")  # names the last run that began
        self._pending: set[str] = set()
        self._had_typed: set[str] = set()
        self._has_read_names = False

    def plan(self, videos: Sequence[str]) -> list[str]:
        if not self.ledger.path.parent.is_dir():
            raise ValueError(f"Cannot write {self.rows.path}: the folder {self.rows.path.parent} does not exist.")
        by_key = {self.names.key_of_video(video): video for video in videos}
        self._read_names()
        for video in videos:
            self.names.check_inside(video)
        with self.ledger.lock:
            contents, entries = self._read()
            self._check_others({key: group for key, group in entries.items() if key not in by_key})
            for key, video in by_key.items():
                stored = [entry.stored for entry in entries.get(key, ()) if not entry.is_blank]
                if self.rule.needs_caption(video, stored, self.rows.path):
                    self._pending.add(key)
                    if any(caption.is_typed for caption in stored):
                        self._had_typed.add(key)
            self._store(contents, entries, will_append=bool(self._pending))
            write_whole(self._claim, [hash_words(str(self.rule.provenance))])
        return [video for key, video in by_key.items() if key in self._pending]

    def check(self, video: str) -> None:
        self._read_names()
        check_name(self.names.name(video))
        self.rule.watch(video)

    def write(self, video: str, row: Row) -> None:
        row = {"file_name": self.names.name(video), **row}
        if "contact_sheet" in row:
            row["contact_sheet"] = self.names.relative(Path(row["contact_sheet"]).resolve())
        record = self.rule.record(video, row, _words(row))
        with self.ledger.lock:
            if self._claim.read_text("ascii").strip() != hash_words(str(self.rule.provenance)):
                raise another_job_error(self.rows.path)
            if not self.rows.can_append():
                self._store(*self._read(), will_append=True)
            self.ledger.add(record)
            self.rows.append(row)

    def finish(self, failed: Collection[str] = ()) -> None:
        captioned = self._pending - set(map(self.names.key_of_video, failed))
        with self.ledger.lock:
            contents, entries = self._read()
            if captioned:
                entries = dict(sorted(_without_renamed(entries, captioned).items(), key=_name_of_group))
            replaced = captioned if self.rule.overwrite is Overwrite.TYPED else set()
            for key in (captioned & entries.keys()) - self._had_typed - replaced:
                entries[key] = _without_overtaken(entries[key])
            self._store(contents, entries, will_append=bool(captioned), typed_replaced=replaced)

    def _read_names(self) -> None:
        if not self._has_read_names:
            with self.ledger.lock:
                self.names.allows_parents = any(row["file_name"].startswith("../") for row in self.rows)
            self._has_read_names = True

    def _read(self) -> tuple[Contents, dict[str, list[_Entry]]]:
        """The table, and each video's rows with their authors."""
        ledger, records, rows = list(self.ledger), defaultdict(list), defaultdict(list)
        for record in ledger:
            records[self.names.key_of_name(record["file_name"])].append(record)
        contents = self.rows.read({key: record[key] for key in record if key not in RECORD_KEYS} for record in ledger)
        for row in contents.rows:
            rows[self.names.key_of_name(row["file_name"])].append(row)
        words_of_run = defaultdict(set)
        for record in ledger:
            words_of_run[_run(record)].add(record.get("words"))
        return contents, {
            key: [_judge(row, group, records[key], words_of_run.get(_run(row))) for row in group]
            for key, group in rows.items()
        }

    def _check_others(self, entries: dict[str, list[_Entry]]) -> None:
        """Refuse a table in which another run's captions would remain."""
        newest = (_newest(group) for group in entries.values())
        foreign = [one.row for one in newest if one and one.generated and not self.rule.provenance.made(one.generated)]
        if foreign:
            raise ValueError(
                f"{self.rows.path} has captions from another model or other settings for {len(foreign)} files that "
                f"this run does not cover, such as {foreign[0]['file_name']}. Write to another file."
            )

    def _store(
        self,
        contents: Contents,
        entries: dict[str, list[_Entry]],
        will_append: bool,
        typed_replaced: Collection[str] = (),
    ) -> None:
        """Write the table without the rows that newer ones replace. One that needs no change is not touched."""
        kept, set_aside = list[_Entry](), [{"file_name": "", "text": contents.fragment}] * bool(contents.fragment)
        for key, group in entries.items():
            newest = _newest(group)
            for entry in group:
                is_protected = entry.stored.is_typed and not entry.is_blank and key not in typed_replaced
                if newest is None or entry is newest or is_protected:
                    kept.append(entry)
                elif not _hand_over(entry, newest):
                    set_aside.append(entry.row)
        self._set_aside(set_aside)
        records = list({id(record): record for entry in kept if (record := entry.stored.record)}.values())
        if will_append or contents.fragment or len(kept) < len(contents.rows):
            self.rows.write([entry.row for entry in kept], contents.header)
        self.ledger.write(records)

    def _set_aside(self, rows: Sequence[Row]) -> None:
        file = RowFile(self.rows.path.with_suffix(".replaced.jsonl"))
        if rows:
            file.write([*file, *rows])
            note(f"Moved {len(rows)} replaced rows to {file.path}, since a person may have edited them.")


def _judge(row: Row, group: Sequence[Row], records: Sequence[Row], recorded: Collection[Any] | None) -> _Entry:
    """A row with its author, given all of its video's rows and records, and the `recorded` words of its run."""
    if not (row.get("model") and row.get("settings")):
        return _Entry(row, StoredCaption(None, is_typed=True))

    def of_same_run(others: Sequence[Row]) -> list[Row]:
        return [other for other in others if _run(other) == _run(row)]

    if not (own := of_same_run(records)):
        # A run writes one caption for a video. If there are several, or the run wrote no such words for any video, a
        # person copied a row and typed over it.
        is_models = len(set(map(_words, of_same_run(group)))) == 1 and (not recorded or _words(row) in recorded)
        known = {column: row[column] for column in ("file_name", "duration", "model", "settings") if column in row}
        own = [known | {"words": _words(row) if is_models else None, "is_assumed": True}]
    return _Entry(row, StoredCaption.judge(_words(row), own))


def _run(row: Row) -> tuple[str, str]:
    return str(row.get("model")), str(row.get("settings"))


def _words(row: Row) -> str:
    """The hash of what a person might correct, which is the same in JSON and after a spreadsheet has saved it."""
    caption = one_line(str(row.get("caption") or "")).lstrip("'")
    added = [row[column] for column in row if column != "caption" and column_name(column) in CAPTION_COLUMNS]
    details = (_parsed(row.get(column)) for column in ("chunks", "regions", "triplet"))
    return hash_words(caption, *details, *filter(None, added))


def _parsed(cell: Any) -> Any:
    with suppress(TypeError, ValueError):
        return json.loads(cell)
    return None if cell == "" else cell


def _newest(group: Sequence[_Entry]) -> _Entry | None:
    return next((entry for entry in reversed(group) if entry.generated), None)


def _name_of_group(item: tuple[str, list[_Entry]]) -> str:
    return item[1][0].row["file_name"].removeprefix("./")


def _added_cells(row: Row) -> Row:
    """The cells in columns that people added."""
    added = (column for column in row if column not in OWN_COLUMNS and column_name(column) not in CAPTION_COLUMNS)
    return {column: row[column] for column in added if row[column] not in (None, "")}


def _hand_over(old: _Entry, new: _Entry) -> bool:
    """Give a new row the cells that people added to the one it replaces, and say if that leaves nothing of theirs."""
    cells = _added_cells(old.row)
    new.row.update(cells | _added_cells(new.row))
    may_be_typed = old.generated and old.generated.get("is_assumed") and _words(old.row) != _words(new.row)
    if old.stored.record is None and old.is_blank:  # A person's own "model" or "score" column has no place to go.
        cells |= {column: old.row[column] for column in OWN_COLUMNS[2:] if old.row.get(column) not in (None, "")}
    return not may_be_typed and all(new.row.get(column) == cell for column, cell in cells.items())


def _without_overtaken(group: list[_Entry]) -> list[_Entry]:
    """A video's entries, less the model's new row if a person captioned the video while the job was on its way."""
    *earlier, last = group
    is_overtaken = not any(entry.generated for entry in earlier) and not all(entry.is_blank for entry in earlier)
    return earlier if is_overtaken and last.generated and not _added_cells(last.row) else group


def _without_renamed(entries: dict[str, list[_Entry]], captioned: Collection[str]) -> dict[str, list[_Entry]]:
    """The entries, less the model's untouched rows for videos that have just been captioned under another name."""
    present = {entry.generated.get("inputs") for key in captioned for entry in entries.get(key, ()) if entry.generated}

    def is_renamed(key: str, entry: _Entry) -> bool:
        record = entry.generated
        if not (record and record.get("inputs")) or record.get("is_assumed") or _added_cells(entry.row):
            return False
        return record["inputs"] in present and not os.path.lexists(key)

    return {key: group for key, group in entries.items() if not all(is_renamed(key, entry) for entry in group)}
