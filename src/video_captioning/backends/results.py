"""What a back end returns, and the plain dicts that the pipeline returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image

from ..events.narration import Narration
from ..generation.triplets import Triplet
from ..grounding.boxes import GroundedPhrase


@dataclass(frozen=True)
class Result:
    """A caption of a video or of one event, with whatever else was asked for."""

    text: str
    score: float
    timestamp: tuple[float, float] | None = None
    duration: float | None = None
    chunks: Sequence[Result] | None = None
    regions: Sequence[GroundedPhrase] | None = None
    triplet: Triplet | None = None
    contact_sheet: Image.Image | None = None

    @classmethod
    def of_narration(cls, narration: Narration) -> Result:
        """The paragraph, with a chunk for each event."""
        chunks = [cls(event.text, event.score, (event.start, event.end)) for event in narration.events]
        return cls(narration.paragraph, narration.score, chunks=chunks)

    def as_dict(self) -> dict[str, Any]:
        """The pipeline's form, without what was not asked for."""
        if self.timestamp:
            entries = {"timestamp": tuple(round(time, 3) for time in self.timestamp), "text": self.text}
        else:
            entries = {"generated_text": self.text}
        extras: dict[str, Any] = {
            "score": self.score,
            "duration": self.duration,
            "chunks": self.chunks and [chunk.as_dict() for chunk in self.chunks],
            "regions": self.regions and [region.as_dict() for region in self.regions],
            "triplet": self.triplet and self.triplet._asdict(),
            "contact_sheet": self.contact_sheet,
        }
        return entries | {name: value for name, value in extras.items() if value is not None}


@dataclass(frozen=True)
class Failure:
    """Why one video has no result."""

    message: str

    def as_dict(self) -> dict[str, Any]:
        return {"error": self.message}
