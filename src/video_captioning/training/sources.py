"""Reading a recipe's sources into groups of captions whose features are in the cache."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets

from ..annotations.benchmarks import is_benchmark_file
from ..annotations.captions import CAPTION_COLUMNS, METADATA_NAMES, find_metadata, is_caption_file, read_captions
from ..annotations.files import tidy_text
from ..annotations.timed import is_timed_file
from ..bundled import HUB_ID
from ..reader import VideoError, named_errors
from ..reader.dataset_columns import MEDIA_COLUMNS, undecoded
from ..reader.folders import SidecarNames, find_videos
from ..reader.sources import describe, open_source
from ..text.files import read_text
from ..text.words import is_coarse
from .crowd_text import repair
from .embedding import Embedder, Media
from .groups import PROBLEMS_SHOWN, Group, kept_indices, report_unreadable
from .recipe import Source
from .timed_sources import narrated_groups, timeline_groups

TEXT_FORMATS = {".txt": "text", ".jsonl": "json", ".parquet": "parquet"}


def load_groups(source: Source, data_dir: Path, embedder: Embedder, timeline_frames: int = 100) -> list[Group]:
    """Read a source and cache its features."""
    path = data_dir / Path(source.path).expanduser()
    if path.is_file() and is_timed_file(path):
        groups = timeline_groups(path, source, data_dir, embedder, timeline_frames)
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
    """Rows from a caption file that names videos, or from sidecars. Any other source has none."""
    if is_caption_file(path):
        file = find_metadata(path)
        captions = read_captions(file, split=split if is_benchmark_file(file) else None)  # no other kind has splits
        return [{"video": file.parent / name, "captions": texts} for name, texts in captions.items()]
    sidecar = SidecarNames()
    sidecars = {video: sidecar(video) for video in find_videos(path)} if path.is_dir() else {}
    if missing := [f"\n  {text}" for text in sidecars.values() if not text.is_file()]:
        raise ValueError(
            f"{path} has no {' or '.join(METADATA_NAMES)}, and {len(missing)} of its {len(sidecars)} videos "
            f"have no caption beside them, such as:{''.join(missing[:PROBLEMS_SHOWN])}"
        )
    return [{"video": Path(video), "captions": tidy_text(read_text(text))} for video, text in sidecars.items()]


def _dataset_rows(path: Path, source: Source) -> datasets.Dataset:
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # otherwise reading a local file calls the Hub
    try:
        if path.is_file():
            builder = TEXT_FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
            if builder is None:
                raise ValueError(f"{path} is not a caption file, and does not end in {', '.join(TEXT_FORMATS)}.")
            options = {"encoding": "utf-8-sig"} if builder == "text" else {}
            rows = datasets.load_dataset(builder, data_files=str(path), split="train", **options)
        elif path.is_dir() or re.fullmatch(HUB_ID, source.path):
            rows = datasets.load_dataset(str(path) if path.is_dir() else source.path, source.name, split=source.split)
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
