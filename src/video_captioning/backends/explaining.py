"""Adds boxes and a contact sheet to the result for a clip, or for a video's events."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import batched

from ..events.narration import BATCH_EVENTS
from ..events.scanning import TimedFrames
from ..grounding.boxes import Evidence, GroundedPhrase, Grounder
from ..grounding.contact_sheet import MAX_PANELS, Panel, draw_sheet
from ..model.features import EncodedFrames, pad_frames
from ..modeling_video_captioning import VideoCaptioningModel
from ..processing_video_captioning import VideoCaptioningProcessor
from ..progress import progress_bar
from ..reader import OpenedVideo, SampledVideo
from ..reader.timeline import Timeline
from ..text.cues import Span, format_time
from .request import Request
from .results import Result


class Explainer:
    """Adds what a request's `return_boxes` and `return_contact_sheet` ask for to a result."""

    def __init__(self, model: VideoCaptioningModel, processor: VideoCaptioningProcessor, request: Request) -> None:
        self.model, self.processor, self.request = model, processor, request
        self.ground = Grounder(model, processor.tokenizer)

    def clip(self, result: Result, video: SampledVideo, encoded: EncodedFrames) -> Result:
        evidence = self.ground(result.text, video, encoded)
        if self.request.return_boxes:
            result = replace(result, regions=_regions(evidence))
        if self.request.return_contact_sheet:
            panel = Panel(result.text, _note(result), video, self._attention(encoded), video, evidence)
            result = replace(result, contact_sheet=draw_sheet([panel]))
        return result

    def events(self, result: Result, opened: OpenedVideo, frames_of: Callable[[Span], TimedFrames]) -> Result:
        """The result with its events explained. A scan keeps no patches, so a frame of each is encoded again."""
        chunks = list(result.chunks or ())
        longest = sorted(chunks, key=lambda chunk: _span(chunk)[0] - _span(chunk)[1])[:MAX_PANELS]
        shown = longest if self.request.return_contact_sheet else []
        wanted = chunks if self.request.return_boxes else [chunk for chunk in chunks if chunk in shown]
        grounded, panels = [], []
        with progress_bar("Grounding", len(wanted), "event") as progress:
            for chunk, frame in zip(wanted, self._best_frames(wanted, opened, frames_of), strict=True):
                evidence = self.ground(chunk.text, frame, self.model.encode(self.processor.to_pixels(frame.frames)))
                grounded.append(replace(chunk, regions=_regions(evidence)))
                if chunk in shown:
                    encoded, times = frames_of(_span(chunk))
                    video, attention = self._frames(opened, times), self._attention(encoded)
                    panels.append(Panel(chunk.text, _note(chunk), video, attention, frame, evidence))
                progress.update()
        if self.request.return_boxes:
            regions = [region for chunk in grounded for region in chunk.regions or ()]
            result = replace(result, chunks=grounded, regions=regions)
        if panels:
            footer = f"These are the {len(shown)} longest of {len(chunks)} events." * (len(shown) < len(chunks))
            result = replace(result, contact_sheet=draw_sheet(panels, footer))
        return result

    def _best_frames(
        self, chunks: Sequence[Result], opened: OpenedVideo, frames_of: Callable[[Span], TimedFrames]
    ) -> Iterator[SampledVideo]:
        """For each event, the frame that best shows what it names, with a time inside the event."""
        for batch in batched(chunks, BATCH_EVENTS, strict=False):
            moments = []
            for chunk in batch:
                (start, end), (encoded, times) = _span(chunk), frames_of(_span(chunk))
                time = times[self.ground.best_frame(chunk.text, encoded)]
                # A frame also stands for look-alikes, which may lie in the next event.
                moments.append(time if start <= time < end else (start + end) / 2)
            video = self._frames(opened, moments)
            for row, chunk in enumerate(batch):
                time = max(video.timestamps[row], _span(chunk)[0])
                yield replace(video, frames=video.frames[[row]], timestamps=(time,))

    def _frames(self, opened: OpenedVideo, times: Sequence[float]) -> SampledVideo:
        """Exactly one frame for each time, though two may share one and a damaged stream may lack some."""
        video = opened.frames_at(times, (self.processor.image_size,) * 2)
        rows = list(map(Timeline(video.timestamps, video.duration).frame_at, times))
        return replace(video, frames=video.frames[rows], timestamps=tuple(video.timestamps[row] for row in rows))

    def _attention(self, encoded: EncodedFrames) -> list[float]:
        return self.model.fusion.frame_attention(*pad_frames([encoded.frames]), encoded.regions[None])[0].tolist()


def _regions(found: Sequence[Evidence]) -> list[GroundedPhrase]:
    return [evidence.grounded for evidence in found if evidence.grounded]


def _span(chunk: Result) -> Span:
    assert chunk.timestamp
    return chunk.timestamp


def _note(result: Result) -> str:
    when = ""
    if result.timestamp:
        when = "From {} to {}. ".format(*(format_time(time, tenths=True) for time in result.timestamp))
    return f"{when}Confidence {result.score:.0%}."
