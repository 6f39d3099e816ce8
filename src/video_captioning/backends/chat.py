"""The back end for a video chat model."""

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
from .fusion import FusionBackend
from .protocol import ClipInputs
from .request import Request
from .results import Result
from .video_llm import VideoLLM, check_llm_options


class ChatBackend:
    """A `Backend` in which the chat model writes every caption, and the bundled encoder finds the events."""

    def __init__(self, llm: VideoLLM, quantize: bool = True, **hub_options: Any) -> None:
        self.llm, self.quantize, self.hub_options = llm, quantize, hub_options
        self.model, self.processor = llm.model, llm.processor

    def check(self, request: Request) -> None:
        check_llm_options({**vars(request), **request.generation})

    def settings(self, request: Request) -> dict[str, Any]:
        beams = request.generation.get("num_beams") or self.model.generation_config.num_beams or 1
        return {"frames": request.num_frames or self.llm.num_frames, "beams": beams}

    def sample(self, video: OpenedVideo | SampledVideo, request: Request) -> SampledVideo:
        return video if isinstance(video, SampledVideo) else self._sample_span(video, request, 0.0, video.duration)

    def caption_clips(self, clips: Sequence[ClipInputs], request: Request) -> list[list[Result]]:
        return [[Result(one.text, one.score) for one in captions] for captions in self._describe(clips, request)]

    def caption_events(self, video: OpenedVideo, speech: Sequence[Cue], request: Request) -> Result:
        def describe(spans: Sequence[Span]) -> list[Caption]:
            # One at a time: a chat model's frames are large, and a long video has many events.
            clips = (
                ClipInputs(self._sample_span(video, request, *span), spoken_between(speech, *span)) for span in spans
            )
            return [self._describe([clip], request)[0][0] for clip in clips]

        scanned, limits = self._bundled.scan(video), (request.min_event_duration, request.max_events)
        return Result.of_narration(narrate(scanned, describe, self._bundled.boundary_head, *limits))

    def _sample_span(self, opened: OpenedVideo, request: Request, start: float, end: float) -> SampledVideo:
        side = self.llm.image_size
        video = opened.sample(request.num_frames or self.llm.num_frames, (side, side), start, end)
        timestamps = tuple(max(time - start, 0) for time in video.timestamps)
        return replace(video, timestamps=timestamps, duration=end - start)

    def _describe(self, clips: Sequence[ClipInputs], request: Request) -> list[list[Caption]]:
        videos, speech = [clip.video for clip in clips], [clip.speech for clip in clips]
        return self.llm.describe(videos, request.style, request.prompt, speech, **request.generation)

    @cached_property
    def _bundled(self) -> FusionBackend:
        model = VideoCaptioningModel.from_pretrained(BUNDLED_MODEL, **self.hub_options).to(self.model.device)
        model = fast_model(model) if self.quantize else model
        return FusionBackend(model, VideoCaptioningProcessor.from_pretrained(BUNDLED_MODEL))
