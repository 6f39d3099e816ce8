"""Sampling a large video where it is cheap to decode."""

from bisect import bisect_left
from collections.abc import Sequence

from .packets import KeyedTimeline
from .reader import OpenedVideo, SampledVideo

# How far a sample may move, as a share of its span. A video's first frame, which is often black, stays out of reach.
REACH = 0.4


def sample_near_keyframes(opened: OpenedVideo, num_frames: int, size: tuple[int, int]) -> SampledVideo:
    """As `opened.sample`, but from 720p up a nearby keyframe, which decodes alone, stands in for a midpoint."""
    timeline = opened.timeline
    if not isinstance(timeline, KeyedTimeline) or len(timeline.starts) <= num_frames:
        return opened.sample(num_frames, size)
    reach = REACH * (timeline.duration - timeline.starts[0]) / num_frames
    times = [timeline.starts[index] for index in timeline.spread(num_frames)]
    moved = [_nearest(timeline.keyframe_times, time, reach) for time in times]
    return opened.frames_at(moved if len(set(moved)) == len(times) else times, size)


def _nearest(keyframe_times: Sequence[float], time: float, reach: float) -> float:
    after = bisect_left(keyframe_times, time)
    near = [other for other in keyframe_times[max(after - 1, 0) : after + 1] if abs(other - time) <= reach]
    return min(near, key=lambda other: abs(other - time), default=time)
