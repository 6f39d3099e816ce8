"""What decides a caption besides the video. Rows record it, so that the captions of two runs never mix."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ..backends.request import Request
from ..model.fingerprint import decoding_fingerprint, fingerprint
from .rows import Row


@dataclass(frozen=True)
class Provenance:
    """The model and the settings of a run.

    Attributes:
        first_release_settings: How the first release wrote the same settings.
    """

    model: str
    settings: str
    first_release_settings: str | None = None

    @classmethod
    def of(cls, captioner: Any, request: Request, prefix: str = "", speech_model: str | None = None) -> Self:
        """The provenance of a pipeline's captions. Unused options are not listed, so a release can add more."""
        model, resolved = captioner.model, captioner.backend.settings(request)
        frames = resolved.pop("frames")
        settings = {
            "style": request.style,
            "frames": request.num_frames if request.return_timestamps else frames,
            **resolved,
            "quantize": None if captioner.quantize else "no",
            "steer": None if request.steer else "no",
            "prompt": request.prompt and json.dumps(request.prompt, ensure_ascii=False),
            "triplet": "/".join(request.triplet) if isinstance(request.triplet, tuple) else request.triplet,
            "events": (request.event_method or "parallel") if request.return_timestamps else None,
            "min_event_duration": request.min_event_duration,
            "max_events": request.max_events,
            "speech": speech_model if request.use_speech else None,
            "subtitles": _subtitles(request),
            "with": "+".join(column for column in extra_columns(request) if column != "chunks") or None,
            "prefix": prefix or None,
        }
        options = {name: value for name, value in request.generation.items() if name != "num_beams"}
        decoding = {"decoding": decoding_fingerprint(model, options)}
        return cls(fingerprint(model), _listed(settings | decoding), _in_first_release(settings))

    def __str__(self) -> str:
        return f"{self.model} {self.settings}"

    def as_row(self) -> Row:
        return {"model": self.model, "settings": self.settings}

    def made(self, record: Row) -> bool:
        """Whether a record is of this model and these settings.

        The first release recorded no decoding settings. Its record takes those of the first run that continues it.
        """
        if record["model"] == self.model and record["settings"] == self.first_release_settings:
            record.setdefault("continued_with", self.settings)
        return (record["model"], record.get("continued_with", record["settings"])) == (self.model, self.settings)


def extra_columns(request: Request) -> list[str]:
    """The columns that a request adds to each row."""
    wanted = {
        "chunks": request.return_timestamps,
        "regions": request.return_boxes,
        "triplet": request.return_triplet or request.triplet,
        "contact_sheet": request.return_contact_sheet,
    }
    return [column for column, is_wanted in wanted.items() if is_wanted]


def _in_first_release(settings: Mapping[str, Any]) -> str:
    return _listed({**settings, "events": "sequence, guided=yes"} if settings["events"] == "sequence" else settings)


def _listed(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items() if value is not None)


def _subtitles(request: Request) -> str | None:
    if request.subtitles is None:
        return "beside" if request.subtitles_beside else None
    return hashlib.sha256(Path(request.subtitles).expanduser().read_bytes()).hexdigest()[:8]
