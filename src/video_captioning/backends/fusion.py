"""The pipeline's work, done by our own model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from ..events.merging import DEFAULT_MIN_EVENT_DURATION
from ..events.narration import BATCH_EVENTS, Narration, narrate, narrate_events
from ..events.scanning import Scan, scan
from ..events.sequence import EventWriter
from ..generation.detail import DetailBonus, detail_options, reranks
from ..generation.reranking import Reranker
from ..generation.steering import Steering
from ..generation.triplets import Triplet, choose_triplets
from ..generation.writing import Caption, Guidance, write_captions
from ..model.features import EncodedFrames, pad_frames
from ..modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from ..processing_video_captioning import VideoCaptioningProcessor
from ..reader import OpenedVideo, SampledVideo
from ..reader.video import sample_near_keyframes
from ..text.cues import Cue, Span, spoken_between
from .explaining import Explainer, Seen
from .request import CHOSEN_TRIPLET, Request
from .results import Result, Viewing

# The scan has encoded them already, so an event can afford more frames than a clip.
FRAMES_PER_EVENT = 6


class FusionCaptioner:
    """Captions clips in batches, and long videos event by event."""

    def __init__(self, model: VideoCaptioningModel, processor: VideoCaptioningProcessor) -> None:
        self.model, self.processor = model, processor
        self.read = processor.read

    def check(self, request: Request) -> None:
        request.check_generation(self.model.generation_config)
        if request.prompt is not None:
            raise ValueError("prompt is for video LLMs. This model takes a style or a triplet.")
        needed = {
            "events": request.return_timestamps and request.event_method == "sequence",
            "speech": request.hears,
            "triplets": request.triplet,
        }
        if lacking := [skill for skill, wanted in needed.items() if wanted and skill not in self.model.config.skills]:
            task = {"events": "write events as one sequence", "speech": "use speech", "triplets": "follow a triplet"}
            raise ValueError(f"The model {self.model.name_or_path} was not trained to {task[lacking[0]]}.")

    def options(self, request: Request) -> Mapping[str, Any]:
        """The request's options for `generate`, with its style's defaults."""
        is_guided = request.style == "detailed" and not request.triplet
        return detail_options(self.model, request.generation) if is_guided else request.generation

    def sample(self, opened: OpenedVideo, request: Request) -> SampledVideo:
        num_frames = request.num_frames or self.processor.num_frames
        return sample_near_keyframes(opened, num_frames, (self.processor.image_size,) * 2)

    def caption(self, viewings: Sequence[Viewing], request: Request) -> list[list[Result]]:
        encoded = self._encode([viewing.video for viewing in viewings])
        features = self.model.fuse_videos(encoded)
        triplets = self._triplets(features, request)
        written = self._write(encoded, features, [viewing.speech for viewing in viewings], triplets, request)
        results = [
            [Result(caption.text, caption.score, triplet=triplet) for caption in captions]
            for captions, triplet in zip(written, triplets, strict=True)
        ]
        if not request.explains:
            return results
        explainer = Explainer(self.model, self.processor, request)
        return [
            [explainer.clip(result, viewing.video, frames) for result in alternatives]
            for alternatives, viewing, frames in zip(results, viewings, encoded, strict=True)
        ]

    def narrate(self, opened: OpenedVideo, speech: Sequence[Cue], request: Request) -> Result:
        scanned = self.scan(opened)
        result = Result.of_narration(self._tell(scanned, speech, request))
        chunks = list(result.chunks or ())
        if request.return_triplet or request.triplet:
            spans = [(0.0, scanned.duration), *(chunk.timestamp for chunk in chunks if chunk.timestamp)]
            overall, *triplets = (
                triplet
                for start in range(0, len(spans), BATCH_EVENTS)
                for triplet in self._triplets(
                    self._fuse(scanned, spans[start : start + BATCH_EVENTS], request), request
                )
            )
            chunks = [replace(chunk, triplet=triplet) for chunk, triplet in zip(chunks, triplets, strict=True)]
            result = replace(result, triplet=overall, chunks=chunks)
        if request.explains:
            explainer = Explainer(self.model, self.processor, request)
            result = explainer.events(result, opened, lambda span: self._look(scanned, span, request))
        return result

    def scan(self, opened: OpenedVideo) -> Scan:
        return scan(self.model, self.processor, opened)

    @property
    def boundary_head(self) -> Callable[[Tensor], Tensor] | None:
        return self.model.boundaries if self.model.config.use_boundary_head else None

    def _tell(self, scanned: Scan, speech: Sequence[Cue], request: Request) -> Narration:
        def describe(spans: list[Span]) -> list[Caption]:
            encoded = [self._look(scanned, span, request)[0] for span in spans]
            features, said = self.model.fuse_videos(encoded), [spoken_between(speech, *span) for span in spans]
            triplets = self._triplets(features, request) if request.triplet else []
            return [captions[0] for captions in self._write(encoded, features, said, triplets, request)]

        def look(start: float, end: float) -> tuple[VideoFeatures, str]:
            return self._fuse(scanned, [(start, end)], request), spoken_between(speech, start, end)

        def guide(start: float, end: float, features: VideoFeatures, said: str) -> list[Guidance]:
            return self._guide([self._look(scanned, (start, end), request)[0]], features, [said], request)

        shortest = request.min_event_duration
        if request.event_method != "sequence":
            return narrate(scanned, describe, self.boundary_head, shortest, request.max_events)
        writer = EventWriter(self.model, self.processor, look, request.style, self.options(request), guide)
        events = writer(
            scanned.frames, scanned.edges.tolist(), DEFAULT_MIN_EVENT_DURATION if shortest is None else shortest
        )
        return narrate_events(scanned, events, describe, shortest, request.max_events)

    def _encode(self, videos: Sequence[SampledVideo]) -> list[EncodedFrames]:
        return self.model.encode_videos(*pad_frames([self.processor.to_pixels(video.frames) for video in videos]))

    def _fuse(self, scanned: Scan, spans: Sequence[Span], request: Request) -> VideoFeatures:
        return self.model.fuse_videos([self._look(scanned, span, request)[0] for span in spans])

    @staticmethod
    def _look(scanned: Scan, span: Span, request: Request) -> Seen:
        return scanned.span(*span, request.num_frames or FRAMES_PER_EVENT)

    def _triplets(self, features: VideoFeatures, request: Request) -> Sequence[Triplet | None]:
        if request.triplet == CHOSEN_TRIPLET or (request.return_triplet and not request.triplet):
            return choose_triplets(self.model, self.processor.tokenizer, features)
        return [request.triplet] * len(features.prefix)

    def _write(
        self,
        encoded: Sequence[EncodedFrames],
        features: VideoFeatures,
        speech: Sequence[str],
        triplets: Sequence[Triplet | None],
        request: Request,
    ) -> list[list[Caption]]:
        write = partial(write_captions, self.model, self.processor, features, request.style, speech)
        if request.triplet:  # it says what to name, seen or not
            return write([triplet or () for triplet in triplets], **self.options(request))
        return write(None, self._guide(encoded, features, speech, request), **self.options(request))

    def _guide(
        self, encoded: Sequence[EncodedFrames], features: VideoFeatures, speech: Sequence[str], request: Request
    ) -> list[Guidance]:
        config, is_detailed = self.model.config, request.style == "detailed"
        heard = [self.processor.speech_ids(said) for said in speech]
        bias = torch.zeros_like(features.word_evidence, dtype=torch.float32)
        if request.steer:
            bias += self._steering(encoded, heard)
        if is_detailed and config.detail_bonus:
            bias += self._detail(encoded, features.concepts)
        guidance, is_reranked = [], reranks(self.model, request.generation)
        for row, video in enumerate(encoded):
            by_sight = is_detailed and not heard[row]  # what follows goes by the frames, and would overrule speech
            if by_sight and config.detail_doubt:
                bias[row] += self._detail.doubt(features.concepts[row, None])[0]
            rerank = partial(self._reranker, video) if by_sight and is_reranked else None
            guidance.append(Guidance(bias[row], rerank))
        return guidance

    @cached_property
    def _reranker(self) -> Reranker:
        return Reranker(self.model, self.processor.tokenizer)

    @cached_property
    def _detail(self) -> DetailBonus:
        return DetailBonus(self.model, self.processor.tokenizer)

    @cached_property
    def _steering(self) -> Steering:
        return Steering(self.model, self.processor.tokenizer)
