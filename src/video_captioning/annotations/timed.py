"""Reads timed annotations in the layouts of ActivityNet Captions, YouCook2 and ViTT."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..text.cues import Cue
from ..text.files import TextFileError, read_text
from .files import json_values, opening_keys, parse_objects, reading_record, tidy_text
from .splits import listed_splits

logger = logging.getLogger(__name__)

ID_KEYS = ("video_id", "id", "file_name")
LONE_SECTION_SECONDS = 10.0
_LAYOUT_KEYS = (("timestamps", "sentences"), ("annotations", "segment"), ("annotations", "timestamp", "tag"))


@dataclass(frozen=True)
class TimedAnnotation:
    """What one annotator wrote about a video. Events may overlap and leave gaps; times are in seconds."""

    duration: float
    events: list[Cue]
    speech: list[Cue] = field(default_factory=list)
    subset: str | None = None


def is_timed_file(path: str | Path) -> bool:
    """Whether a file is in one of the layouts, judging by its start alone."""
    keys = opening_keys(Path(path))
    return any(keys.issuperset(layout) for layout in _LAYOUT_KEYS)


def read_timed_annotations(path: str | Path) -> dict[str, TimedAnnotation]:
    """Map each video's id to its first annotation, ready to train on.

    Cues are sorted and cut to the duration. Those with no length or no text, which the official files do hold, are
    left out with a warning.
    """
    annotations, dropped = {}, 0
    for video_id, (first, *_) in read_annotation_sets(path).items():
        events, speech = (_usable(cues, first.duration) for cues in (first.events, first.speech))
        dropped += len(first.events) - len(events)
        annotations[video_id] = replace(first, events=events, speech=speech)
    if dropped:
        logger.warning("%s: left out %d events that have no text or no length inside their video.", path, dropped)
    return annotations


def read_annotation_sets(path: str | Path) -> dict[str, list[TimedAnnotation]]:
    """Map each video's id to one annotation for each time it is listed, with the events just as the file has them.

    Args:
        path: JSON or JSON Lines, plain or gzipped. ViTT gives only starts, so a section ends where the next begins,
            and the last at the record's `duration` if one was added, or else after the mean length of the others.
            Its subsets come from `train_id.txt`, `dev_id.txt` and `test_id.txt` beside the file.
    """
    path = Path(path)
    text, subsets = read_text(path), listed_splits(path.parent)
    annotations: dict[str, list[TimedAnnotation]] = {}
    for value in json_values(path, text):
        for video_id, record in video_records(path, value, wrapper="database"):
            with reading_record(path, f"video {video_id}"):
                annotations.setdefault(video_id, []).append(_annotation(record, subsets.get(video_id)))
    if not annotations:
        raise TextFileError(path, "the file holds no videos")
    return annotations


def video_records(path: Path, value: Any, wrapper: str) -> Iterator[tuple[str, Any]]:
    """Each video's id and record: from objects keyed by id, maybe under `wrapper`, or from rows that hold an id."""
    for item in value if isinstance(value, list) else [value]:
        records = item.get(wrapper, item) if isinstance(item, dict) else item
        if not isinstance(records, dict):
            raise TextFileError(path, f"expected an object of videos, not {records!r:.40}")
        if ids := [records[key] for key in ID_KEYS if isinstance(records.get(key), str | int)]:
            yield str(ids[0]).strip(), records
        else:
            yield from ((video_id.strip(), record) for video_id, record in records.items())


def parse_cue(span: Any, text: Any) -> Cue:
    if not isinstance(span, list | tuple) or len(span) != 2:
        raise ValueError(f"a time span must be [start, end], not {span!r:.40}")
    if not isinstance(text, str):
        raise ValueError(f"a sentence must be a string, not {text!r:.40}")
    return Cue(_seconds(span[0]), _seconds(span[1]), tidy_text(text))


def _annotation(record: Any, listed_subset: str | None) -> TimedAnnotation:
    if not isinstance(record, dict):
        raise ValueError(f"expected an object with timestamps and sentences, or annotations, not {record!r:.40}")
    if "annotations" in record:
        notes = parse_objects(record["annotations"], "annotations")
        if any("tag" in note for note in notes):
            events = _vitt_events(notes, record.get("duration"))
            record = {**record, "duration": events[-1].end}
        else:
            events = [parse_cue(note["segment"], note["sentence"]) for note in notes]
    else:
        spans, sentences = record["timestamps"], record["sentences"]
        if not isinstance(spans, list) or not isinstance(sentences, list) or len(spans) != len(sentences):
            raise ValueError("timestamps and sentences must be lists of the same length")
        events = list(map(parse_cue, spans, sentences, strict=True))
    if (duration := _seconds(record["duration"])) <= 0:
        raise ValueError(f"the duration must be above 0, not {duration}")
    speech = [parse_cue(cue["timestamp"], cue["text"]) for cue in parse_objects(record.get("speech") or [], "speech")]
    subset = tidy_text(str(record.get("subset") or "")).lower()
    return TimedAnnotation(duration, events, speech, subset or listed_subset)


def _vitt_events(notes: list[dict[str, Any]], duration: Any) -> list[Cue]:
    notes = sorted(notes, key=lambda note: _seconds(note["timestamp"]))
    starts = [_seconds(note["timestamp"]) / 1000 for note in notes]
    if duration is None:
        mean_length = (starts[-1] - starts[0]) / max(len(starts) - 1, 1)
        duration = starts[-1] + (mean_length or LONE_SECTION_SECONDS)
    spans = zip(starts, [*starts[1:], duration], strict=True)
    return [parse_cue(span, note["tag"]) for span, note in zip(spans, notes, strict=True)]


def _seconds(value: Any) -> float:
    try:
        seconds = math.nan if isinstance(value, bool) else float(value)
    except TypeError, ValueError, OverflowError:
        seconds = math.nan
    if not math.isfinite(seconds):
        raise ValueError(f"a time must be a number, not {value!r:.40}")
    return seconds


def _usable(cues: list[Cue], duration: float) -> list[Cue]:
    clipped = (Cue(max(cue.start, 0.0), min(cue.end, duration), cue.text) for cue in cues)
    return sorted(cue for cue in clipped if cue.start < cue.end and cue.text)
