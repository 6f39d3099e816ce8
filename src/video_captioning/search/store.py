"""A search index on disk, in SQLite: a kill loses only the video in progress."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from ..text.cues import Cue

# Raise this when the tables, or the way that moments and their vectors are made, change.
INDEX_VERSION = 1
APPLICATION_ID = int.from_bytes(b"VCap")

# Moments belong to a file's content, so a move or a copy needs no new ones. Names need not be UTF-8.
_TABLES = (
    "CREATE TABLE about (folder BLOB NOT NULL, model TEXT NOT NULL)",
    "CREATE TABLE files (name BLOB PRIMARY KEY, stamp TEXT, content BLOB, error BLOB)",
    "CREATE TABLE moments (content BLOB PRIMARY KEY, count INTEGER, cues TEXT NOT NULL, vectors BLOB NOT NULL)",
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

    cues: Sequence[Cue]
    vectors: np.ndarray  # (moments, size)


@dataclass(frozen=True)
class Catalogue:
    """A whole index in memory. Names and cues are decoded only for the few files that a query finds."""

    names: Sequence[bytes]
    cues: Sequence[str]
    starts: np.ndarray  # each file's first moment, and then the number of moments
    vectors: np.ndarray  # those of all the moments, end to end

    def file(self, number: int) -> tuple[str, list[Cue]]:
        return os.fsdecode(self.names[number]), [Cue(*fields) for fields in json.loads(self.cues[number])]


class IndexStore:
    """The index of one folder by one encoder.

    Args:
        earlier_names: Other names under which the same encoder's vectors may have been stored.
    """

    def __init__(self, path: Path, folder: Path, encoder: str, earlier_names: Collection[str] = ()) -> None:
        self.path, is_new = path, not path.exists()
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._transaction() as database:
            if is_new:
                path.chmod(0o600)  # captions tell what the videos show
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                _create(database, folder, encoder)
            self._check(database, folder, encoder, earlier_names)

    def files(self) -> dict[str, FileRecord]:
        # Another process may have dropped a file's moments just before its record was added.
        query = "SELECT * FROM files WHERE error NOT NULL OR content IN (SELECT content FROM moments)"
        with self._transaction() as database:
            return {
                os.fsdecode(name): FileRecord(stamp, content, error and os.fsdecode(error))
                for name, stamp, content, error in database.execute(query)
            }

    def catalogue(self) -> Catalogue:
        """All the moments, in the order of their files' names."""
        with self._transaction() as database:
            database.execute("BEGIN")  # both queries must see the same files
            source = "FROM files JOIN moments USING (content)"
            (size,) = database.execute(f"SELECT total(length(vectors)) {source}").fetchone()
            names, cues, starts, end = [], [], [0], 0
            vectors = bytearray(int(size))
            for name, count, text, blob in database.execute(
                f"SELECT name, count, cues, vectors {source} ORDER BY name"
            ):
                names.append(name)
                cues.append(text)
                starts.append(starts[-1] + count)
                vectors[end : end + len(blob)] = blob
                end += len(blob)
        return Catalogue(names, cues, np.array(starts), np.frombuffer(vectors, "<f2"))

    def has_moments(self, content: bytes) -> bool:
        with self._transaction() as database:
            return bool(database.execute("SELECT 1 FROM moments WHERE content = ?", (content,)).fetchone())

    def add(self, name: str, record: FileRecord, moments: Moments | None = None) -> None:
        with self._transaction() as database:
            row = (os.fsencode(name), record.stamp, record.content, record.error and os.fsencode(record.error))
            database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", row)
            if moments:
                cues, vectors = json.dumps(list(map(astuple, moments.cues))), moments.vectors.astype("<f2").tobytes()
                values = (record.content, len(moments.cues), cues, vectors)
                database.execute("INSERT OR REPLACE INTO moments VALUES (?, ?, ?, ?)", values)

    def remove(self, names: Iterable[str]) -> None:
        """Forget files. Their moments stay until `drop_unused`, in case they turn up under another name."""
        with self._transaction() as database:
            database.executemany("DELETE FROM files WHERE name = ?", [(os.fsencode(name),) for name in names])

    def drop_unused(self) -> None:
        """Erase the moments that belong to no file."""
        with self._transaction() as database:
            used = "SELECT content FROM files WHERE content NOT NULL"
            unused = database.execute(f"SELECT content FROM moments EXCEPT {used}").fetchall()
            database.executemany("DELETE FROM moments WHERE content = ?", unused)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """A connection for one transaction, so that threads can share a store and nothing stays open."""
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.execute("PRAGMA secure_delete = ON")
                yield database
        except sqlite3.Error as error:
            raise OSError(f"Cannot use the index {self.path}: {error}.") from error

    def _check(self, database: sqlite3.Connection, folder: Path, encoder: str, earlier_names: Collection[str]) -> None:
        advice = "Delete it to build it again, or choose another file."
        if database.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
            raise ValueError(f"{self.path} is not a search index. Choose another file.")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version != INDEX_VERSION:
            raise ValueError(f"{self.path} has index format {version}; this release reads {INDEX_VERSION}. {advice}")
        own_folder, own_encoder = database.execute("SELECT folder, model FROM about").fetchone()
        if own_encoder not in (encoder, *earlier_names):
            raise ValueError(f"{self.path} was built with {own_encoder}, not with {encoder}. {advice}")
        if own_encoder != encoder and os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK):
            database.execute("UPDATE about SET model = ?", (encoder,))
        if own_folder != os.fsencode(folder):
            if Path(os.fsdecode(own_folder)).exists():
                raise ValueError(f"{self.path} is the index of {os.fsdecode(own_folder)}. Choose another file.")
            # The folder may have moved. Its files must show that by their content before any moment is found.
            database.execute("DELETE FROM files")
            database.execute("UPDATE about SET folder = ?", (os.fsencode(folder),))


def _create(database: sqlite3.Connection, folder: Path, encoder: str) -> None:
    database.execute("BEGIN IMMEDIATE")
    if database.execute("SELECT 1 FROM sqlite_master").fetchone():  # another process came first
        return
    for statement in (f"PRAGMA application_id = {APPLICATION_ID}", f"PRAGMA user_version = {INDEX_VERSION}", *_TABLES):
        database.execute(statement)
    database.execute("INSERT INTO about VALUES (?, ?)", (os.fsencode(folder), encoder))
