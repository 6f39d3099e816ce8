"""The pipeline's work, done by a video chat model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..bundled import BUNDLED_MODEL
from ..events.narration import narrate
from ..fast import fast_model
from ..generation.writing import Caption
from ..modeling_video_captioning import VideoCaptioningModel
from ..processing_video_captioning import VideoCaptioningProcessor
from ..reader import OpenedVideo, SampledVideo
from ..text.cues import Cue, Span, spoken_between
from .fusion import FusionCaptioner
from .request import Request
from .results import Result, Viewing
from .video_llm import VideoLLM, check_llm_options


class ChatCaptioner:
    """The chat model writes every caption. The bundled encoder finds the events."""

    def __init__(self, llm: VideoLLM, quantize: bool = True, **hub_options: Any) -> None:
        self.llm, self.quantize, self.hub_options = llm, quantize, hub_options
        self.read = llm.read

    def check(self, request: Request) -> None:
        check_llm_options({**vars(request), **request.generation})

    def sample(self, opened: OpenedVideo, request: Request, span: Span | None = None) -> SampledVideo:
        start, end = span or (0.0, opened.duration)
        side = self.llm.image_size
        video = opened.sample(request.num_frames or self.llm.num_frames, (side, side), start, end)
        return replace(
            video, timestamps=tuple(max(time - start, 0) for time in video.timestamps), duration=end - start
        )

    def caption(self, viewings: Sequence[Viewing], request: Request) -> list[list[Result]]:
        videos, speech = [viewing.video for viewing in viewings], [viewing.speech for viewing in viewings]
        written = self.llm.describe(videos, request.style, request.prompt, speech, **request.generation)
        return [[Result(caption.text, caption.score) for caption in captions] for captions in written]

    def narrate(self, opened: OpenedVideo, speech: Sequence[Cue], request: Request) -> Result:
        def describe(spans: list[Span]) -> list[Caption]:
            # One at a time: a chat model's frames are large, and a long video has many events.
            viewings = (Viewing(self.sample(opened, request, span), spoken_between(speech, *span)) for span in spans)
            results = [self.caption([viewing], request)[0][0] for viewing in viewings]
            return [Caption(result.text, result.score) for result in results]

        scanned, limits = self._watcher.scan(opened), (request.min_event_duration, request.max_events)
        return Result.of_narration(narrate(scanned, describe, self._watcher.boundary_head, *limits))

    @cached_property
    def _watcher(self) -> FusionCaptioner:
        model = VideoCaptioningModel.from_pretrained(BUNDLED_MODEL, **self.hub_options).to(self.llm.model.device)
        model = fast_model(model) if self.quantize else model
        return FusionCaptioner(model, VideoCaptioningProcessor.from_pretrained(BUNDLED_MODEL))
