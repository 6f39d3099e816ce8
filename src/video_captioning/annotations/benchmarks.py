"""Reads the annotation files of MSR-VTT and MSVD, which name their videos by id."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from ..text.files import TextFileError, read_text
from .files import (
    find_video_files,
    format_suffix,
    json_values,
    opening_keys,
    parse_objects,
    read_opening,
    reading_record,
    tidy_text,
)
from .splits import ids_in_split, listed_splits
from .tables import Header, find_header, table_rows

logger = logging.getLogger(__name__)

MSVD_COLUMNS = ("videoid", "start", "end", "description")
# A YouTube id with the clip's first and last second, then its caption.
_MSVD_LINE = re.compile(r"([\w-]+_\d+_\d+)(?:\s(.*))?")


def is_benchmark_file(path: Path) -> bool:
    """Whether a file is MSR-VTT's JSON, or MSVD's `AllVideoDescriptions.txt` or `video_corpus.csv`, by its start."""
    if keys := opening_keys(path):
        return "file_name" not in keys and (
            keys >= {"videos", "video_id"} or keys >= {"sentences", "video_id", "caption"}
        )
    opening = read_opening(path)
    if format_suffix(path) == ".txt":
        return any(_MSVD_LINE.fullmatch(content) for _, content in list(_text_lines(opening))[:1])
    return format_suffix(path) in (".csv", ".tsv") and _msvd_header(opening) is not None


def read_benchmark_captions(path: Path, split: str | None) -> dict[str, list[str]]:
    """Map each video's name, relative to the file's folder, to its captions.

    A video may lie in any subfolder. One that is not found keeps its official name, so that it can be reported.
    """
    text, splits = read_text(path), listed_splits(path.parent)
    if is_msr_vtt := format_suffix(path) in (".json", ".jsonl"):
        sentences, own_splits = _msr_vtt(path, text)
        splits |= own_splits
    else:
        sentences = list(_msvd_lines(path, text) if format_suffix(path) == ".txt" else _msvd_table(path, text))

    captions: dict[str, list[str]] = {}
    usable = [(video_id, tidy_text(caption)) for video_id, caption in sentences if video_id and caption.strip()]
    for video_id, caption in usable:
        captions.setdefault(video_id, []).append(caption)
    if not captions:
        raise TextFileError(path, "the file holds no English captions")
    if len(usable) < len(sentences):
        logger.warning("%s: left out %d rows with no caption or no clip.", path, len(sentences) - len(usable))

    chosen = ids_in_split(path, {video_id: splits.get(video_id) for video_id in captions}, split)
    names = {video_id: video_id + (".mp4" if is_msr_vtt else ".avi") for video_id in chosen}
    for video_id, video in find_video_files(path.parent, chosen).items():
        names[video_id] = video.relative_to(path.parent).as_posix()
    return {names[video_id]: captions[video_id] for video_id in chosen}


def _msr_vtt(path: Path, text: str) -> tuple[list[tuple[str, str]], dict[str, str]]:
    """The (id, caption) pairs, and each video's split."""
    sentences, splits = [], dict[str, str]()
    for document in json_values(path, text):
        with reading_record(path, "as MSR-VTT annotations"):
            for row in parse_objects(document["sentences"], "sentences"):
                if not isinstance(row["caption"], str):
                    raise ValueError(f"a caption of {row['video_id']} is not a string: {row['caption']!r:.40}")
                sentences.append((str(row["video_id"]).strip(), row["caption"]))
            videos = parse_objects(document.get("videos", []), "videos")
            splits |= {str(video["video_id"]).strip(): str(video["split"]) for video in videos if video.get("split")}
    return sentences, splits


def _msvd_lines(path: Path, text: str) -> Iterator[tuple[str, str]]:
    for line, content in _text_lines(text):
        match = _MSVD_LINE.fullmatch(content)
        if match is None:
            raise TextFileError(path, "expected a clip's name, as in ID_START_END, and then its caption", line)
        yield match[1], match[2] or ""


def _text_lines(text: str) -> Iterator[tuple[int, str]]:
    lines = enumerate(map(str.strip, text.split("\n")), start=1)
    return ((line, content) for line, content in lines if content and not content.startswith("#"))


def _msvd_table(path: Path, text: str) -> Iterator[tuple[str, str]]:
    header = _msvd_header(text)
    for line, fields in table_rows(path, text, header) if header else ():
        row = {column: cell.strip() for column, cell in fields}
        if row.get("language", "english").lower() != "english":
            continue
        video, start, end, caption = (row.get(column, "") for column in MSVD_COLUMNS)
        # pandas writes these whole numbers as 5.0 once any of them is missing. 5.000 could be a thousand times that.
        seconds = [re.sub(r"[.,]00?$", "", cell) for cell in (start, end)]
        if not all(cell.isdecimal() for cell in seconds if cell):
            raise TextFileError(path, f"Start and End must be whole seconds, not {start!r} and {end!r}", line)
        yield "_".join([video, *(str(int(cell)) for cell in seconds)]) if video and start and end else "", caption


def _msvd_header(text: str) -> Header | None:
    return find_header(text, lambda columns: set(columns).issuperset(MSVD_COLUMNS) and "file_name" not in columns)
