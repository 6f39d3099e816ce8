"""The private folder for visitors' files, and deleting them when they are old."""

import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

SWEEPS_PER_LIFETIME = 10


@contextmanager
def private_folder() -> Iterator[Path]:
    """Gradio's own folder is shared with every other Gradio app, and readable by the machine's other accounts."""
    with TemporaryDirectory(prefix="video-captioning-") as folder, patch.dict(os.environ, GRADIO_TEMP_DIR=folder):
        yield Path(folder)


@contextmanager
def sweeping(folder: Path, lifetime: float) -> Iterator[None]:
    """Delete whatever enters `folder` from now on, within `lifetime` seconds.

    Gradio's `delete_cache` would miss uploads that were refused or broken off, and files that no component shows.
    """
    own, stopped, period = set(folder.rglob("*")), threading.Event(), lifetime / SWEEPS_PER_LIFETIME

    def keep_sweeping() -> None:
        while not stopped.wait(period):
            sweep(folder, lifetime - period, own)

    thread = threading.Thread(target=keep_sweeping, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def sweep(folder: Path, age: float, kept: Collection[Path] = ()) -> None:
    """Delete the files, and the empty folders, that have not changed for `age` seconds."""
    oldest = time.time() - age
    for parent, folders, files in folder.walk(top_down=False):
        for path in (parent / name for name in (*files, *folders)):
            with suppress(OSError):  # just moved by Gradio, still open on Windows, or a folder that is not empty
                if path not in kept and path.lstat().st_mtime <= oldest:
                    path.rmdir() if path.is_dir() else path.unlink()
