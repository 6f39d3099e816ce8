"""Timed predictions in the ActivityNet Captions submission format, in and out."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..annotations.files import json_values, parse_objects, reading_record
from ..annotations.timed import parse_cue, video_records
from ..text.cues import Cue
from ..text.files import TextFileError, read_text
from .dense_scoring import Description

SENTENCE_KEYS = ("sentence", "caption", "text")


def read_submission(path: Path) -> dict[str, Description]:
    """Map each video's id or file name to its events, with their times as given.

    Args:
        path: A submission, its `results` object alone, or rows with `file_name` and `chunks`, as the caption command
            writes them.
    """
    descriptions = {}
    for value in json_values(path, read_text(path)):
        paragraphs = value.get("paragraphs") if isinstance(value, dict) else None
        for video_id, record in video_records(path, value, wrapper="results"):
            if video_id in descriptions:
                raise TextFileError(path, f"more than one prediction for {video_id}; keep one for each video")
            with reading_record(path, f"video {video_id}"):
                descriptions[video_id] = _description(record, dict(paragraphs or {}).get(video_id))
    return descriptions


def format_submission(results: Mapping[str, Mapping[str, Any]], model: str) -> str:
    """The pipeline's timed result for each video id. The official scripts ignore the scores and the paragraphs."""
    events = {
        video_id: [
            {"sentence": chunk["text"], "timestamp": chunk["timestamp"], "score": chunk.get("score")}
            for chunk in result["chunks"]
        ]
        for video_id, result in results.items()
    }
    submission = {
        "version": "VERSION 1.0",
        "results": events,
        "external_data": {"used": True, "details": f"See the model card of {model}."},
        "paragraphs": {video_id: result["generated_text"] for video_id, result in results.items()},
    }
    return json.dumps(submission)


def parse_events(events: Any) -> list[Cue]:
    """Cues from the pipeline's chunks or a submission's events."""
    return [
        parse_cue(event["timestamp"], event[next((key for key in SENTENCE_KEYS if key in event), "sentence")])
        for event in parse_objects(events, "the events")
    ]


def _description(record: Any, paragraph: Any) -> Description:
    if isinstance(record, dict):
        if "chunks" not in record:
            raise ValueError("expected a list of events, or a row with chunks, as caption --timestamps writes")
        record, paragraph = record["chunks"], record.get("caption")
    if not isinstance(paragraph, str | None):
        raise ValueError(f"a paragraph must be a string, not {paragraph!r:.40}")
    return Description(parse_events(record), paragraph)
