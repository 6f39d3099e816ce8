"""Find the files and moments in a folder of videos that a sentence describes."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub.constants import HF_ASSETS_CACHE
from transformers import pipeline

from ..configuration_video_captioning import VideoCaptioningConfig
from ..limits import check_count
from ..model.fingerprint import encoder_fingerprint, fingerprint
from ..model.text_tower import SentenceEncoder
from ..reader import VideoError, named_errors, open_video
from ..reader.folders import LeftOut, find_videos
from ..reader.identity import file_stamp
from .moments import find_moments
from .store import INDEX_VERSION, Catalogue, FileRecord, IndexStore
from .vectors import query_vector

INDEX_FOLDER = Path(HF_ASSETS_CACHE, "video-captioning", "search")
# The first release named an index after all of a model's weights. These were its bundled model's, in three dtypes.
FIRST_RELEASE_NAMES = {"encoder@0239e2a9": ("bundled@00b33440", "bundled@ca3e08ad", "bundled@ba8cd665")}


class VideoIndex:
    """The moments of the videos below a folder, kept on disk. Call `update`, then `search`.

    Args:
        captioner: A `video-captioning` pipeline. By default it has the bundled model.
        path: The index file. By default each folder and image encoder has its own, in the Hugging Face cache.

    Attributes:
        left_out: What the last update did not take for a video.
    """

    def __init__(
        self, folder: str | os.PathLike, captioner: Any = None, path: str | os.PathLike | None = None
    ) -> None:
        self.folder = Path(folder).expanduser()
        if not self.folder.is_dir():
            raise ValueError(f"Cannot search {folder}: it is not a folder.")
        self.captioner = captioner or pipeline("video-captioning")
        model, self._root = self.captioner.model, self.folder.resolve()
        if model.config.model_type != VideoCaptioningConfig.model_type:
            raise ValueError(f"{model.name_or_path} is a video LLM. Search needs the bundled model or one like it.")
        encoder = encoder_fingerprint(model)
        earlier_names = (fingerprint(model), *FIRST_RELEASE_NAMES.get(encoder, ()))
        self.path = Path(path).expanduser() if path else _default_path(self._root, encoder, earlier_names)
        self.store = IndexStore(self.path, self._root, encoder, earlier_names)
        self.left_out = LeftOut()
        self._loaded: tuple[str | None, Catalogue] | None = None

    def update(self, progress: Callable[[list[str]], Iterable[str]] = iter) -> dict[str, str]:
        """Index the videos that are new or changed, and forget those that are gone.

        Args:
            progress: Wraps the list of files to read, as `tqdm` does.

        Returns:
            The error for each file that cannot be read. The other files are indexed all the same.
        """
        known, prefix_length = self.store.files(), len(os.path.join(self._root, ""))  # noqa: PTH118
        self.left_out = LeftOut()
        stamps = {video[prefix_length:]: file_stamp(video) for video in find_videos(self._root, self.left_out)}
        stale = [
            name for name, stamp in stamps.items() if not (stamp and name in known and known[name].stamp == stamp)
        ]
        # Until a changed file is read again, search must not find what it used to show.
        outdated = [name for name in known if name not in stamps] + [name for name in stale if name in known]
        self.store.remove(outdated)
        for name in progress(stale):
            known[name] = self._index(name)
        self.store.drop_unused()  # only now, because a file that is gone may have turned up under another name
        return {str(self.folder / name): error for name in stamps if (error := known[name].error)}

    def search(self, query: str, top_k: int = 10, moments_per_file: int = 1) -> list[dict[str, Any]]:
        """The best moments of the `top_k` best files, as `{"file_name", "timestamp", "caption", "score"}`."""
        check_query(query)
        check_count("top_k", top_k)
        check_count("moments_per_file", moments_per_file)
        catalogue = self._catalogue()
        if not catalogue.names:
            return []
        self._text_tower.check_length(query)
        vector = torch.from_numpy(query_vector(self._text_tower([query])[0], self.captioner.model.text_mean))
        scores = (torch.from_numpy(catalogue.vectors).view(-1, len(vector)) @ vector.half()).float().numpy()
        hits = []
        for file in np.argsort(-np.maximum.reduceat(scores, catalogue.starts[:-1]), kind="stable")[:top_k]:
            (name, cues), own = catalogue.file(file), scores[catalogue.starts[file] : catalogue.starts[file + 1]]
            hits += [
                {
                    "file_name": str(self.folder / name),
                    "timestamp": (cues[moment].start, cues[moment].end),
                    "caption": cues[moment].text,
                    "score": round(float(own[moment]), 3),
                }
                for moment in np.argsort(-own, kind="stable")[:moments_per_file]
            ]
        return hits

    def _index(self, name: str) -> FileRecord:
        path, content, moments = self.folder / name, None, None
        stamp = file_stamp(path)
        try:
            with named_errors(str(path)):
                content = _content_hash(path)
            if not self.store.has_moments(content):
                worker = self.captioner.backend
                with open_video(path) as opened, self.captioner.device_placement():
                    moments = find_moments(worker.model, worker.processor, opened)
                with named_errors(str(path)):
                    if not (stamp and file_stamp(path) == stamp) and _content_hash(path) != content:
                        raise VideoError("it changed while it was being read")
            record = FileRecord(stamp, content)
        except VideoError as error:
            record, moments = FileRecord(stamp if content else None, content, str(error)), None
        self.store.add(name, record, moments)
        return record

    def _catalogue(self) -> Catalogue:
        # Only SQLite may open the file: closing any other descriptor would drop this process's locks on it.
        stamp = file_stamp(self.path)
        if stamp is None or self._loaded is None or self._loaded[0] != stamp:
            self._loaded = stamp, self.store.catalogue()
        return self._loaded[1]

    @cached_property
    def _text_tower(self) -> SentenceEncoder:
        return SentenceEncoder(self.captioner.model.config, self.captioner.device, **self.captioner.hub_options)


def check_query(query: str) -> None:
    """Raise ValueError unless the query has some text."""
    if not isinstance(query, str) or not query.strip():
        raise ValueError(f"The query must be some text, not {query!r}.")


def _default_path(folder: Path, encoder: str, earlier_names: Sequence[str]) -> Path:
    """The folder's index in the cache. One that lies there under an earlier name is moved to its new place."""
    path, *earlier_paths = (
        INDEX_FOLDER / f"{hashlib.sha256(os.fsencode(f'{INDEX_VERSION} {name} {folder}')).hexdigest()[:16]}.sqlite"
        for name in (encoder, *earlier_names)
    )
    if path.exists():  # Another model with this encoder came first. The model's own index has its own captions.
        return earlier_paths[0] if earlier_paths[0].exists() else path
    if earlier := next(filter(Path.exists, earlier_paths), None):
        IndexStore(earlier, folder, encoder, earlier_names)  # rolls back a killed write, whose journal has its name
        with suppress(OSError):  # the cache is read-only, or another process has just moved it
            earlier.rename(path)
    return earlier if earlier and not path.exists() else path


def _content_hash(path: Path) -> bytes:
    if path.is_fifo() or path.is_char_device():
        raise VideoError("it is a stream, not a file")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
