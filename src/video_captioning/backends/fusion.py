"""The back end for our own model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import Any

from torch import Tensor

from ..events.merging import DEFAULT_MIN_EVENT_DURATION
from ..events.narration import BATCH_EVENTS, Narration, narrate, narrate_events
from ..events.scanning import Scan, TimedFrames, scan
from ..events.sequence import EventWriter
from ..generation.policy import DecodingPolicy
from ..generation.triplets import Triplet, choose_triplets
from ..generation.writing import Caption, CaptionWriter
from ..model.features import EncodedFrames, pad_frames
from ..modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from ..processing_video_captioning import VideoCaptioningProcessor
from ..reader import OpenedVideo, SampledVideo
from ..reader.video import sample_near_keyframes
from ..text.cues import Cue, Span, spoken_between
from .explaining import Explainer
from .protocol import ClipInputs
from .request import CHOSEN_TRIPLET, Request
from .results import Result

# The scan has encoded them already, so an event can afford more frames than a clip.
FRAMES_PER_EVENT = 6


class FusionBackend:
    """A `Backend` that captions clips in batches, and long videos event by event."""

    def __init__(self, model: VideoCaptioningModel, processor: VideoCaptioningProcessor) -> None:
        self.model, self.processor = model, processor
        self.writer = CaptionWriter(model, processor)

    def check(self, request: Request) -> None:
        request.check_generation(self.model.generation_config)
        if request.prompt is not None:
            raise ValueError("prompt is for video LLMs. This model takes a style or a triplet.")
        needed = {
            "events": request.return_timestamps and request.event_method == "sequence",
            "speech": request.uses_speech,
            "triplets": request.triplet,
        }
        if lacking := [skill for skill, wanted in needed.items() if wanted and skill not in self.model.config.skills]:
            task = {"events": "write events as one sequence", "speech": "use speech", "triplets": "follow a triplet"}
            raise ValueError(f"The model {self.model.name_or_path} was not trained to {task[lacking[0]]}.")

    def settings(self, request: Request) -> dict[str, Any]:
        policy = self._policy(request)
        search = {"candidates": policy.num_draws} if policy.num_draws else {"beams": policy.num_beams}
        return {"frames": request.num_frames or self.processor.num_frames, **search}

    def sample(self, video: OpenedVideo | SampledVideo, request: Request) -> SampledVideo:
        if isinstance(video, SampledVideo):
            return self.processor.read(video)
        num_frames = request.num_frames or self.processor.num_frames
        return sample_near_keyframes(video, num_frames, (self.processor.image_size,) * 2)

    def caption_clips(self, clips: Sequence[ClipInputs], request: Request) -> list[list[Result]]:
        pixels = [self.processor.to_pixels(clip.video.frames) for clip in clips]
        videos = self.model.encode_videos(*pad_frames(pixels))
        results = self._write(videos, [clip.speech for clip in clips], request)
        if not request.explains:
            return results
        explainer = Explainer(self.model, self.processor, request)
        return [
            [explainer.clip(result, clip.video, frames) for result in alternatives]
            for alternatives, clip, frames in zip(results, clips, videos, strict=True)
        ]

    def caption_events(self, video: OpenedVideo, speech: Sequence[Cue], request: Request) -> Result:
        scanned = self.scan(video)
        frames_of = partial(_event_frames, scanned, request)
        result = Result.of_narration(self._narrate(scanned, speech, request))
        if request.return_triplet or request.triplet:  # only now, because captioning may join events
            chunks = list(result.chunks or ())
            spans = [(0.0, scanned.duration), *(chunk.timestamp for chunk in chunks if chunk.timestamp)]
            batches = batched(spans, BATCH_EVENTS, strict=False)
            fused = (self.model.fuse_videos([frames_of(span).encoded for span in batch]) for batch in batches)
            overall, *triplets = (triplet for features in fused for triplet in self._triplets(features, request))
            chunks = [replace(chunk, triplet=triplet) for chunk, triplet in zip(chunks, triplets, strict=True)]
            result = replace(result, triplet=overall, chunks=chunks)
        if request.explains:
            result = Explainer(self.model, self.processor, request).events(result, video, frames_of)
        return result

    def scan(self, video: OpenedVideo) -> Scan:
        """One pass over a long video, with an embedding for every second."""
        return scan(self.model, self.processor, video)

    @property
    def boundary_head(self) -> Callable[[Tensor], Tensor] | None:
        """The model's head for proposing events, if it has one."""
        return self.model.boundaries if self.model.config.use_boundary_head else None

    def _narrate(self, scanned: Scan, speech: Sequence[Cue], request: Request) -> Narration:
        def frames_of(span: Span) -> EncodedFrames:
            return _event_frames(scanned, request, span).encoded

        def describe(spans: Sequence[Span]) -> list[Caption]:
            said = [spoken_between(speech, *span) for span in spans]
            written = self._write(list(map(frames_of, spans)), said, replace(request, return_triplet=False))
            return [Caption(best.text, best.score) for best, *_ in written]

        shortest = request.min_event_duration
        if request.event_method != "sequence":
            return narrate(scanned, describe, self.boundary_head, shortest, request.max_events)
        write_events = EventWriter(self.writer, self._policy(request), frames_of, speech)
        min_duration = DEFAULT_MIN_EVENT_DURATION if shortest is None else shortest
        events = write_events(scanned.frames, scanned.edges.tolist(), min_duration)
        return narrate_events(scanned, events, describe, shortest, request.max_events)

    def _write(self, videos: Sequence[EncodedFrames], speech: Sequence[str], request: Request) -> list[list[Result]]:
        features = self.model.fuse_videos(videos)
        triplets = self._triplets(features, request)
        followed = [triplet or () for triplet in triplets] if request.triplet else ()
        written = self.writer.write(videos, self._policy(request), speech, followed, features)
        return [
            [Result(caption.text, caption.score, triplet=triplet) for caption in captions]
            for captions, triplet in zip(written, triplets, strict=True)
        ]

    def _policy(self, request: Request) -> DecodingPolicy:
        return DecodingPolicy.resolve(
            self.model, request.style, request.generation, request.steer, bool(request.triplet)
        )

    def _triplets(self, features: VideoFeatures, request: Request) -> Sequence[Triplet | None]:
        if request.triplet == CHOSEN_TRIPLET or (request.return_triplet and not request.triplet):
            return choose_triplets(self.model, self.processor.tokenizer, features)
        return [request.triplet] * len(features.prefix)


def _event_frames(scanned: Scan, request: Request, span: Span) -> TimedFrames:
    return scanned.span(*span, request.num_frames or FRAMES_PER_EVENT)
