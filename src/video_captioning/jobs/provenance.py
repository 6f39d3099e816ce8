"""What decides a caption besides the video. Rows record it, so that the captions of two runs never mix."""

import argparse
import hashlib
import json
from pathlib import Path
from typing import Any

from ..backends.request import Request
from ..model.fingerprint import fingerprint
from ..speech import DEFAULT_SPEECH_MODEL
from .rows import Row


def describe_origin(args: argparse.Namespace, request: Request, captioner: Any) -> Row:
    """An option that is not used is not listed, so that a job can be continued by a release that has more."""
    resolved = captioner.backend.settings(request)
    frames = resolved.pop("frames")
    settings = {
        "style": request.style,
        "frames": request.num_frames if request.return_timestamps else frames,
        **resolved,
        "quantize": None if args.quantize else "no",
        "steer": None if request.steer else "no",
        "prompt": request.prompt and json.dumps(request.prompt, ensure_ascii=False),
        "triplet": "/".join(request.triplet) if isinstance(request.triplet, tuple) else request.triplet,
        "events": (request.event_method or "parallel") if request.return_timestamps else None,
        "min_event_duration": request.min_event_duration,
        "max_events": request.max_events,
        "speech": (args.speech_model or DEFAULT_SPEECH_MODEL) if request.use_speech else None,
        "subtitles": _hash(args.subtitles) if args.subtitles else "beside" if args.subtitles_beside else None,
        "with": "+".join(column for column in extra_columns(request) if column != "chunks") or None,
        "prefix": args.prefix or None,
    }
    return {
        "model": fingerprint(captioner.model),
        "settings": ", ".join(f"{key}={value}" for key, value in settings.items() if value is not None),
    }


def extra_columns(request: Request) -> list[str]:
    """What a request adds to each row."""
    wanted = {
        "chunks": request.return_timestamps,
        "regions": request.return_boxes,
        "triplet": request.return_triplet or request.triplet,
        "contact_sheet": request.return_contact_sheet,
    }
    return [column for column, is_wanted in wanted.items() if is_wanted]


def _hash(path: Path) -> str:
    return hashlib.sha256(path.expanduser().read_bytes()).hexdigest()[:8]
