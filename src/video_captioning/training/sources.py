"""Reads a recipe's sources into groups of captions whose features are in the cache."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets
from huggingface_hub import DatasetCard

from ..annotations.captions import find_metadata, home_folder, is_caption_source, read_captions
from ..annotations.files import format_suffix
from ..annotations.tables import CAPTION_COLUMNS
from ..annotations.timed import is_timed_file
from ..bundled import HUB_ID
from ..reader import VideoError, named_errors
from ..reader.dataset_columns import MEDIA_COLUMNS, undecoded
from ..reader.sources import describe, open_source
from ..text.files import read_text
from ..text.words import is_coarse
from .crowd_text import repair
from .embedding import Embedder, Media
from .groups import Group, kept_indices, report_unreadable
from .recipe import Source
from .timed_sources import narrated_groups, timed_groups

BUILDERS = {".jsonl": "json", ".parquet": "parquet"}


def load_groups(source: Source, data_dir: Path, embedder: Embedder, timeline_frames: int = 100) -> list[Group]:
    """Read a source and cache its features."""
    path = data_dir / Path(source.path).expanduser()
    if path.is_file() and is_timed_file(path):
        groups = timed_groups(path, source, data_dir, embedder, timeline_frames)
    elif source.videos:
        raise ValueError(f"{path}: `videos` goes with an ActivityNet Captions, YouCook2 or ViTT file.")
    elif source.narrated:
        groups = narrated_groups(path, source, embedder, timeline_frames)
    else:
        groups = _clip_groups(path, source, embedder)
    if not groups:
        raise ValueError(
            f"{source.path}: the source has no {'speech' if source.narrated else 'captions'} to train on."
        )
    return groups


def _clip_groups(path: Path, source: Source, embedder: Embedder) -> list[Group]:
    rows = _videofolder_rows(path, source.split)
    if rows and source.where:
        raise ValueError(f"{path}: `where` filters datasets and text files, not a videofolder.")
    rows = rows or _dataset_rows(path, source)
    if not len(rows):
        raise ValueError(f"{source.path}: the source has no rows to train on.")
    columns = rows[0].keys()
    caption_column = next((column for column in CAPTION_COLUMNS if column in columns), None)
    if caption_column is None:
        raise ValueError(f"{source.path}: no column is named {' or '.join(CAPTION_COLUMNS)}; it has {list(columns)}.")
    if media_column := next((column for column in (*MEDIA_COLUMNS, "embeds") if column in columns), None):
        return _video_groups(rows, media_column, caption_column, source, embedder)
    if caption_column == "text":
        return _text_groups(rows, source, embedder)
    raise ValueError(
        f"{source.path}: no column is named video, image or embeds; it has {list(columns)}. "
        "To train on the sentences alone, name their column text."
    )


def _videofolder_rows(path: Path, split: str) -> list[dict[str, Any]]:
    """Rows from a caption file that names videos, or from a folder of videos. Any other source has none."""
    if not is_caption_source(path):
        return []
    # A blank sidecar marks a video to leave out, but a blank cell in a table is a mistake.
    has_sidecars = find_metadata(path).is_dir()
    captions, folder = read_captions(path, split=split, lenient=True, allow_empty=has_sidecars), home_folder(path)
    return [{"video": folder / name, "captions": texts} for name, texts in captions.items()]


def _dataset_rows(path: Path, source: Source) -> datasets.Dataset:
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # otherwise reading a local file calls the Hub
    try:
        if path.is_file():
            rows = _file_rows(path)
        elif path.is_dir():
            rows = datasets.load_dataset(str(path), source.name, split=source.split, data_files=_data_files(path))
        elif re.fullmatch(HUB_ID, source.path):
            rows = datasets.load_dataset(source.path, source.name, split=source.split)
        else:
            raise ValueError(f"{path}: no such file or folder.")
    except (OSError, datasets.exceptions.DatasetsError) as error:
        raise ValueError(f"{path}: cannot be read here or as a Hub dataset: {error.__cause__ or error}") from error
    rows = undecoded(rows)
    for column, values in source.where.items():
        if column not in rows.column_names:
            raise ValueError(f"{source.path}: `where` names {column!r}, but the columns are {rows.column_names}.")
        rows = rows.select([index for index, value in enumerate(rows[column][:]) if str(value) in values])
    return rows


def _file_rows(path: Path) -> datasets.Dataset:
    suffix = format_suffix(path)
    if suffix == ".txt":
        return datasets.Dataset.from_dict({"text": read_text(path).split("\n")})
    if suffix not in BUILDERS:
        raise ValueError(f"{path} is not a caption file, and does not end in .txt, {', '.join(BUILDERS)}.")
    return datasets.load_dataset(BUILDERS[suffix], data_files=glob.escape(str(path.absolute())), split="train")


def _data_files(folder: Path) -> dict[str, list[str]] | None:
    """Each split's files, for a folder whose path `datasets` would read as a pattern, as it does "clips [2024]"."""
    name = folder.resolve().as_posix()
    if (escaped := glob.escape(name)) == name:
        return None
    card = folder / "README.md"
    if card.is_file() and len(DatasetCard.load(card).data.get("configs") or ()) > 1:
        raise ValueError(f"{folder}: a dataset with several configurations needs a path without [, * or ?; rename it.")
    found = datasets.data_files.get_data_patterns(escaped)
    return {split: [f"{escaped}/{pattern}" for pattern in patterns] for split, patterns in found.items()}


def _usable_captions(cell: Any, source: Source) -> list[str]:
    captions = [str(text) for text in (cell if isinstance(cell, list) else [cell]) if text and str(text).strip()]
    return [text for text in captions if not is_coarse(text)] if source.crowd_text else captions


def _as_trained(captions: list[str], source: Source) -> list[str]:
    return [repair(caption) for caption in captions] if source.crowd_text else captions


def _media(cell: Any) -> Media:
    if not cell:
        raise VideoError("the row has no video")
    if isinstance(cell, dict):  # the cache knows a video by its content, wherever the dataset keeps that
        with named_errors(describe(cell)), open_source(cell) as file:
            return file.read()
    return cell if isinstance(cell, bytes) else Path(cell)


def _video_groups(rows: Any, column: str, caption_column: str, source: Source, embedder: Embedder) -> list[Group]:
    groups, problems, kept = {}, [], kept_indices(len(rows), source.fraction)
    for place in embedder.shared_progress(len(kept), f"Encoding {source.path}"):
        index = kept[place]
        row = rows[index]
        try:
            key = (
                embedder.store_embeds(row[column]) if column == "embeds" else embedder.embed_video(_media(row[column]))
            )
        except VideoError as error:
            problems.append(f"row {index + 1}: {error}")
            continue
        if captions := _usable_captions(row[caption_column], source):
            groups[index] = Group(_as_trained(captions, source), video_key=key)
    report_unreadable(source.path, problems, len(kept))
    return [groups[index] for index in sorted(groups)]


def _text_groups(rows: Any, source: Source, embedder: Embedder) -> list[Group]:
    columns = rows[:]
    names, triplets = (columns.get(column, [None] * len(rows)) for column in ("group", "triplet"))
    by_group: dict[Any, list[tuple[str, Sequence[str]]]] = {}
    for index, cell in enumerate(columns["text"]):
        for caption in _usable_captions(cell, source):
            name = index if names[index] is None else str(names[index])
            by_group.setdefault(name, []).append((caption, triplets[index] or ()))
    found = list(by_group.values())
    found = [found[index] for index in kept_indices(len(found), source.fraction)]
    keys = iter(embedder.embed_sentences([caption for pairs in found for caption, _ in pairs]))
    return [
        Group(
            _as_trained([caption for caption, _ in pairs], source),
            sentence_keys=[next(keys) for _ in pairs],
            triplets=[triplet for _, triplet in pairs] if "triplet" in columns else (),
        )
        for pairs in found
    ]
