"""Reading a recipe's sources into groups of captions whose features are in the cache."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets

from ..annotations import CAPTION_COLUMNS, METADATA_NAMES, find_metadata, read_captions
from ..reader import VideoError
from .crowd_text import is_coarse, repair
from .embedding import Embedder, Media
from .recipe import Source

MEDIA_COLUMNS = ("video", "image", "embeds")
TEXT_FORMATS = {".txt": "text", ".jsonl": "json", ".parquet": "parquet"}
PROBLEMS_SHOWN = 50


@dataclass(frozen=True, slots=True)
class Group:
    """The captions of one video. Where there is only text, the sentences' own embeddings stand in for frames."""

    captions: Sequence[str]
    video_key: bytes | None = None
    sentence_keys: Sequence[bytes] = ()


def load_groups(source: Source, data_dir: Path, embedder: Embedder) -> list[Group]:
    """Read a source and cache its features."""
    path = data_dir / Path(source.path).expanduser()
    rows = _videofolder_rows(path, source) if _is_videofolder(path) else _dataset_rows(path, source)
    if not len(rows):
        raise ValueError(f"{source.path}: the source has no rows to train on.")
    columns = rows[0].keys()
    caption_column = next((column for column in CAPTION_COLUMNS if column in columns), None)
    if caption_column is None:
        raise ValueError(f"{source.path}: no column is named {' or '.join(CAPTION_COLUMNS)}; it has {list(columns)}.")
    if media_column := next((column for column in MEDIA_COLUMNS if column in columns), None):
        groups = _video_groups(rows, media_column, caption_column, source, embedder)
    else:
        groups = _text_groups(rows, caption_column, source, embedder)
    if not groups:
        raise ValueError(f"{source.path}: the source has no captions to train on.")
    return groups


def _is_videofolder(path: Path) -> bool:
    if path.is_dir():
        return any(child.name.lower() in METADATA_NAMES for child in path.iterdir())
    return path.name.lower() in METADATA_NAMES or path.suffix.lower() == ".csv"


def _videofolder_rows(path: Path, source: Source) -> list[dict[str, Any]]:
    if source.where:
        raise ValueError(f"{path}: `where` filters datasets and text files, not a videofolder.")
    folder = find_metadata(path).parent
    return [{"video": folder / name, "captions": captions} for name, captions in read_captions(path).items()]


def _dataset_rows(path: Path, source: Source) -> datasets.Dataset:
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # otherwise reading a local file calls the Hub
    try:
        if path.is_file():
            builder = TEXT_FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
            if builder is None:
                raise ValueError(f"{path}: a file source must end in {', '.join(TEXT_FORMATS)} or .csv.")
            options = {"encoding": "utf-8-sig"} if builder == "text" else {}
            rows = datasets.load_dataset(builder, data_files=str(path), split="train", **options)
        elif path.is_dir() or re.fullmatch(r"[\w-]+/[\w.-]+", source.path):
            rows = datasets.load_dataset(str(path) if path.is_dir() else source.path, source.name, split=source.split)
        else:
            raise ValueError(f"{path}: no such file or folder.")
    except (OSError, datasets.exceptions.DatasetsError) as error:
        raise ValueError(f"{path}: cannot be read here or as a Hub dataset: {error.__cause__ or error}") from error
    for column, feature in rows.features.items():
        if isinstance(feature, datasets.Video | datasets.Image):
            rows = rows.cast_column(column, type(feature)(decode=False))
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
    if isinstance(cell, dict):
        cell = cell["bytes"] or cell["path"]
    if not cell:
        raise VideoError("the row has no video")
    return cell if isinstance(cell, bytes) else Path(cell)


def _video_groups(rows: Any, column: str, caption_column: str, source: Source, embedder: Embedder) -> list[Group]:
    groups, problems = {}, []
    for index in embedder.shared_progress(len(rows), f"Encoding {source.path}"):
        row = rows[index]
        try:
            key = (
                embedder.store_embeds(row[column]) if column == "embeds" else embedder.embed_video(_media(row[column]))
            )
        except VideoError as error:
            problems.append(f"\n  row {index + 1}: {error}")
            continue
        if captions := _usable_captions(row[caption_column], source):
            groups[index] = Group(_as_trained(captions, source), video_key=key)
    if problems:
        listed = "".join(problems[:PROBLEMS_SHOWN])
        raise ValueError(f"{source.path}: {len(problems)} of {len(rows)} videos cannot be read:{listed}")
    return [groups[index] for index in sorted(groups)]


def _text_groups(rows: datasets.Dataset, caption_column: str, source: Source, embedder: Embedder) -> list[Group]:
    columns = rows[:]
    by_group: dict[Any, list[str]] = {}
    for index, (cell, name) in enumerate(
        zip(columns[caption_column], columns.get("group", [None] * len(rows)), strict=True)
    ):
        if captions := _usable_captions(cell, source):
            by_group.setdefault(index if name is None else str(name), []).extend(captions)
    keys = iter(embedder.embed_sentences([text for captions in by_group.values() for text in captions]))
    return [
        Group(_as_trained(captions, source), sentence_keys=[next(keys) for _ in captions])
        for captions in by_group.values()
    ]
