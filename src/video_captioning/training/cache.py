"""The on-disk store for the frozen encoder's output."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

Arrays = dict[str, np.ndarray]


def digest(*parts: str | bytes | memoryview) -> bytes:
    """A key for content. Parts are hashed apart, so that no two different sequences run together."""
    hashes = [hashlib.sha256(part.encode() if isinstance(part, str) else part).digest() for part in parts]
    return hashlib.sha256(b"".join(hashes)).digest()[:16]


class FeatureCache:
    """Arrays by key, in SQLite: a kill loses only the write in progress, and processes can share the file."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "features.sqlite"
        self._connections: dict[int, sqlite3.Connection] = {}
        self._database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, arrays BLOB NOT NULL)")

    @property
    def _database(self) -> sqlite3.Connection:
        """A connection must not cross a fork, so each data loader worker opens its own."""
        if os.getpid() not in self._connections:
            self._connections[os.getpid()] = sqlite3.connect(self.path, timeout=600)
        return self._connections[os.getpid()]

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "_connections": {}}

    def __contains__(self, key: bytes) -> bool:
        return self._database.execute("SELECT 1 FROM features WHERE key = ?", (key,)).fetchone() is not None

    def __getitem__(self, key: bytes) -> Arrays:
        return load(self._database.execute("SELECT arrays FROM features WHERE key = ?", (key,)).fetchone()[0])

    def update(self, entries: Iterable[tuple[bytes, Arrays]]) -> None:
        rows = [(key, save({name: _as_stored(array) for name, array in arrays.items()})) for key, arrays in entries]
        with self._database as database:
            database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)


def _as_stored(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, dtype=np.float16 if array.dtype.kind == "f" else None)
