"""One pass over a video of any length, which gives an embedding for every second but encodes far fewer frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..model.features import EncodedFrames
from ..modeling_video_captioning import VideoCaptioningModel
from ..processing_video_captioning import VideoCaptioningProcessor
from ..progress import progress_bar
from ..reader import OpenedVideo, named_errors
from ..reader.pictures import Renderer
from ..reader.timeline import Timeline
from .thumbnails import find_cut, make_thumbnail, most_typical, similar_runs

# A step is about a second. It is shorter under 4 seconds, and longer past 4 hours so that memory has a bound.
MIN_STEPS, MAX_STEPS = 4, 4 * 3600
# The encoder's budget. It covers every step of a video under a minute.
BASE_FRAMES, FRAMES_PER_MINUTE = 52, 8
PREVIEWS_PER_STEP = 5
WINDOW_STEPS = 120
BATCH_FRAMES = 8


class TimedFrames(NamedTuple):
    """Encoded frames without patches, and the second at which each comes on screen."""

    encoded: EncodedFrames
    times: list[float]


@dataclass(frozen=True)
class Scan:
    """A video as equal steps of time, each of which an encoded frame stands for.

    Attributes:
        times: The second, near its middle, at which each step is seen.
        edges: Where each step starts and the last one ends, from 0 to the duration. An edge near a cut lies on it.
        encoded: The frames that were encoded, in order, without patches.
        encoded_times: The second at which each of them comes on screen.
        rows: For each step, its row of `encoded`. Neighbours that look alike share one.
    """

    times: np.ndarray
    edges: np.ndarray
    encoded: EncodedFrames
    encoded_times: np.ndarray
    rows: np.ndarray

    @property
    def duration(self) -> float:
        return float(self.edges[-1])

    @property
    def frames(self) -> Tensor:
        """The centred embedding of each step, (steps, size)."""
        return self.encoded.frames[self.rows.tolist()]

    def span(self, start: float, end: float, num_frames: int) -> TimedFrames:
        """From one to `num_frames` distinct encoded frames, spread over a span, and their times."""
        rows = self._rows_between(start, end)
        chosen = sorted(set(rows[Timeline(range(len(rows)), len(rows)).spread(num_frames)].tolist()))
        return TimedFrames(self.encoded[chosen], self.encoded_times[chosen].tolist())

    def mean(self, start: float, end: float) -> Tensor:
        """The mean embedding of a span."""
        return self.encoded.frames[self._rows_between(start, end).tolist()].float().mean(dim=0)

    def _rows_between(self, start: float, end: float) -> np.ndarray:
        first, stop = np.searchsorted(self.times, (start, end))
        if first < stop:
            return self.rows[first:stop]
        return self.rows[[np.searchsorted(self.edges[1:-1], (start + end) / 2)]]


class _Preview(NamedTuple):
    timestamp: float
    pixels: np.ndarray
    thumbnail: np.ndarray


class _Step(NamedTuple):
    start: float
    middle: _Preview


@torch.no_grad()
def scan(
    model: VideoCaptioningModel, processor: VideoCaptioningProcessor, video: OpenedVideo, max_frames: int | None = None
) -> Scan:
    """Decode `video` once, holding two minutes of small frames at a time, and encode those that differ the most.

    Args:
        max_frames: Lowers the encoder's budget. Every two minutes still get a frame.
    """
    first = video.timeline.starts[0]
    count = min(max(round(video.duration - first), MIN_STEPS), MAX_STEPS)
    preview_times = np.linspace(first, video.duration, count * PREVIEWS_PER_STEP, endpoint=False)
    budget = min(BASE_FRAMES + FRAMES_PER_MINUTE * count / 60, max_frames or count)
    steps = _steps(_previews(video, preview_times, processor.image_size), preview_times)

    edges: list[float] = []
    rows: list[int] = []
    encoded_times: list[float] = []
    frames, regions = [], []
    with progress_bar("Watching", count, "s") as progress:
        for window in batched(steps, WINDOW_STEPS, strict=False):
            edges += [step.start for step in window]
            thumbnails = np.stack([step.middle.thumbnail for step in window])
            # What a quiet window leaves unspent goes to the later ones.
            runs = similar_runs(thumbnails, max(int(budget * len(edges) / count) - len(encoded_times), 1))
            for some_runs in batched(runs, BATCH_FRAMES, strict=False):
                pixels, done = [], len(rows)
                for run in some_runs:
                    preview = window[run[most_typical(thumbnails[run])]].middle
                    rows += [len(encoded_times)] * len(run)
                    encoded_times.append(preview.timestamp)
                    pixels.append(preview.pixels)
                batch = model.encode(processor.to_pixels(np.stack(pixels)))
                frames.append(batch.frames)
                regions.append(batch.regions)
                progress.update(len(rows) - done)
    return Scan(
        times=preview_times[PREVIEWS_PER_STEP // 2 :: PREVIEWS_PER_STEP],
        edges=np.array([*edges, video.duration]),
        encoded=EncodedFrames(torch.cat(frames), torch.cat(regions)),
        encoded_times=np.array(encoded_times),
        rows=np.array(rows),
    )


def _previews(video: OpenedVideo, times: np.ndarray, side: int) -> Iterator[_Preview]:
    """The frame on screen at each of some increasing times."""
    indices = [video.timeline.frame_at(time) for time in times.tolist()]
    pictures, renderer = video.pictures(sorted(set(indices))), Renderer((side, side))
    upcoming = next(pictures, None)
    preview = None
    for index in indices:
        # A damaged stream can give fewer pictures than were asked for.
        while upcoming and (preview is None or upcoming.timestamp <= video.timeline.starts[index]):
            with named_errors(video.name):
                pixels = renderer.render(upcoming)
            preview = _Preview(upcoming.timestamp, pixels, make_thumbnail(pixels))
            upcoming = next(pictures, None)
        assert preview is not None
        yield preview


def _steps(previews: Iterator[_Preview], times: np.ndarray) -> Iterator[_Step]:
    """Each step starts at the cut between its middle and the one before, or else on the grid."""
    half = PREVIEWS_PER_STEP // 2
    *_, middle = islice(previews, half + 1)
    yield _Step(0.0, middle)
    for position in range(half, len(times) - PREVIEWS_PER_STEP, PREVIEWS_PER_STEP):
        between = [middle, *islice(previews, PREVIEWS_PER_STEP)]
        cut, middle = find_cut(np.stack([preview.thumbnail for preview in between])), between[-1]
        start = times[position - half + PREVIEWS_PER_STEP]
        if cut is not None:
            start = min(between[cut].timestamp, times[position + cut])
        yield _Step(float(start), middle)
