"""A search index on disk, in SQLite: a kill loses only the video in progress."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# Raise this when the tables, or the way that moments and their vectors are made, change.
INDEX_VERSION = 1
APPLICATION_ID = int.from_bytes(b"VCap")

# Moments belong to a file's content, so a move or a copy needs no new ones. Names need not be UTF-8.
_TABLES = (
    "CREATE TABLE about (folder BLOB NOT NULL, model TEXT NOT NULL)",
    "CREATE TABLE files (name BLOB PRIMARY KEY, stamp TEXT, content BLOB, error BLOB)",
    "CREATE TABLE moments (content BLOB PRIMARY KEY, cues TEXT NOT NULL, vectors BLOB NOT NULL)",
)


@dataclass(frozen=True)
class FileRecord:
    """What is known of one file."""

    stamp: str | None  # its size and times when it was read, or None if it must be tried again
    content: bytes | None = None  # its hash
    error: str | None = None


@dataclass(frozen=True)
class Moments:
    """The moments of one video."""

    cues: Sequence[tuple[float, float, str]]  # start, end and caption
    vectors: np.ndarray  # (moments, size)


class IndexStore:
    """The index of one folder by one model."""

    def __init__(self, path: Path, folder: Path, model: str) -> None:
        self.path = path
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)  # captions tell what the videos show
        with self._transaction() as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                _create(database, folder, model)
            self._check(database, folder, model)

    def files(self) -> dict[str, FileRecord]:
        with self._transaction() as database:
            return {
                os.fsdecode(name): FileRecord(stamp, content, error and os.fsdecode(error))
                for name, stamp, content, error in database.execute("SELECT * FROM files ORDER BY name")
            }

    def videos(self) -> Iterator[tuple[str, Moments]]:
        """Each readable file's name and moments."""
        with self._transaction() as database:
            rows = database.execute("SELECT name, cues, vectors FROM files JOIN moments USING (content) ORDER BY name")
            for name, text, vectors in rows:
                cues = json.loads(text)
                yield os.fsdecode(name), Moments(cues, np.frombuffer(vectors, "<f2").reshape(len(cues), -1))

    def revision(self) -> bytes:
        """SQLite's file change counter, which every write by any process raises."""
        with self.path.open("rb") as file:
            return file.read(28)[24:]

    def has_moments(self, content: bytes) -> bool:
        with self._transaction() as database:
            return bool(database.execute("SELECT 1 FROM moments WHERE content = ?", (content,)).fetchone())

    def add(self, name: str, record: FileRecord, moments: Moments | None = None) -> None:
        with self._transaction() as database:
            row = (os.fsencode(name), record.stamp, record.content, record.error and os.fsencode(record.error))
            database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", row)
            if moments:
                values = (record.content, json.dumps(moments.cues), moments.vectors.astype("<f2").tobytes())
                database.execute("INSERT INTO moments VALUES (?, ?, ?)", values)

    def remove(self, names: Iterable[str]) -> None:
        """Forget files. Their moments stay until `drop_unused`, in case they turn up under another name."""
        with self._transaction() as database:
            database.executemany("DELETE FROM files WHERE name = ?", [(os.fsencode(name),) for name in names])

    def drop_unused(self) -> None:
        with self._transaction() as database:
            database.execute("PRAGMA secure_delete = ON")
            used = "SELECT content FROM files WHERE content NOT NULL"
            unused = database.execute(f"SELECT content FROM moments EXCEPT {used}").fetchall()
            database.executemany("DELETE FROM moments WHERE content = ?", unused)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """Each has its own connection, so threads can share a store and nothing stays open."""
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise OSError(f"Cannot use the index {self.path}: {error}.") from error

    def _check(self, database: sqlite3.Connection, folder: Path, model: str) -> None:
        advice = "Delete it to build it again, or choose another file."
        if database.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
            raise ValueError(f"{self.path} is not a search index. Choose another file.")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version != INDEX_VERSION:
            raise ValueError(f"{self.path} has index format {version}; this release reads {INDEX_VERSION}. {advice}")
        own_folder, own_model = database.execute("SELECT folder, model FROM about").fetchone()
        if own_model != model:
            raise ValueError(f"{self.path} was built with {own_model}, not with {model}. {advice}")
        if own_folder != os.fsencode(folder):
            if Path(os.fsdecode(own_folder)).exists():
                raise ValueError(f"{self.path} is the index of {os.fsdecode(own_folder)}. Choose another file.")
            # The folder may have moved. Its files must show that by their content before any moment is found.
            database.execute("DELETE FROM files")
            database.execute("UPDATE about SET folder = ?", (os.fsencode(folder),))


def _create(database: sqlite3.Connection, folder: Path, model: str) -> None:
    database.execute("BEGIN IMMEDIATE")
    if database.execute("SELECT 1 FROM sqlite_master").fetchone():  # another process came first
        return
    for statement in (f"PRAGMA application_id = {APPLICATION_ID}", f"PRAGMA user_version = {INDEX_VERSION}", *_TABLES):
        database.execute(statement)
    database.execute("INSERT INTO about VALUES (?, ?)", (os.fsencode(folder), model))
