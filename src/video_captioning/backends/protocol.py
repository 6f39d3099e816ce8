"""What the pipeline needs from a kind of model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..reader import OpenedVideo, SampledVideo
from ..text.cues import Cue
from .request import Request
from .results import Result


@dataclass(frozen=True)
class ClipInputs:
    """The frames to caption, and what is said meanwhile."""

    video: SampledVideo
    speech: str = ""


class Backend(Protocol):
    """Does a request's work with one model: our own, or a video LLM."""

    model: Any
    processor: Any

    def check(self, request: Request) -> None:
        """Raise ValueError if the model cannot honour the request."""

    def settings(self, request: Request) -> dict[str, Any]:
        """The numbers of frames and of beams or candidates that the request comes to, for a job's records."""

    def sample(self, video: OpenedVideo | SampledVideo, request: Request) -> SampledVideo:
        """A clip's frames, at the size that the model takes."""

    def caption_clips(self, clips: Sequence[ClipInputs], request: Request) -> list[list[Result]]:
        """For each clip, its captions, best first."""

    def caption_events(self, video: OpenedVideo, speech: Sequence[Cue], request: Request) -> Result:
        """A long video's paragraph, with its timed events as chunks."""
