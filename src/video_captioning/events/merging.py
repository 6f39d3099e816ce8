"""Decide which neighbouring spans of a video are one event."""

import math
from collections.abc import Sequence
from itertools import pairwise
from numbers import Real

import numpy as np
import torch
from torch.nn.functional import normalize

from ..limits import check_count
from ..text.cues import Span
from .scanning import Scan

DEFAULT_MIN_EVENT_DURATION = 2.0
# Two spans show the same thing above this cosine: the first in a short video, the second in a long one.
SAME_COSINES = (0.93, 0.75)
SHORT_SECONDS, LONG_SECONDS = 60, 600
# A view that is back within this share of the video, or this many seconds, was only interrupted.
RETURN_SHARE, MAX_RETURN_SECONDS = 1 / 30, 120


def check_event_limits(min_event_duration: float | None = None, max_events: int | None = None) -> None:
    is_number = isinstance(min_event_duration, Real) and not isinstance(min_event_duration, bool)
    if min_event_duration is not None and not (is_number and 0 <= min_event_duration < math.inf):
        raise ValueError(f"min_event_duration must be a number of seconds, 0 or more, not {min_event_duration!r}.")
    if max_events is not None:
        check_count("max_events", max_events)


def coarseness(duration: float) -> float:
    """From 0 for a short video, where a gesture can be an event, to 1 for a long one, where it takes a new scene."""
    return float(np.interp(math.log(duration), np.log([SHORT_SECONDS, LONG_SECONDS]), [0, 1]))


def longest_interruption(duration: float) -> float:
    """The seconds for which an event can be out of sight and still go on."""
    return min(max(duration * RETURN_SHARE, 1.0), MAX_RETURN_SECONDS)


def group_spans(
    scan: Scan, spans: Sequence[Span], min_event_duration: float | None = None, max_events: int | None = None
) -> list[range]:
    """Runs of ordered `spans` that each make one event: because they look the same, or to meet the limits."""
    check_event_limits(min_event_duration, max_events)
    shortest = DEFAULT_MIN_EVENT_DURATION if min_event_duration is None else min_event_duration
    starts, ends = np.array(spans).T
    looks = normalize(torch.stack([scan.mean(*span) for span in spans]), dim=-1).cpu().numpy()
    firsts = [0, *_new_views(looks, starts, ends, scan.duration)]

    sums = np.add.reduceat(looks * (ends - starts)[:, None], firsts)
    distances = np.array([1 - _cosine(*pair) for pair in pairwise(sums)])
    while len(firsts) > 1:
        lengths = ends[np.array([*firsts[1:], len(spans)]) - 1] - starts[firsts]
        if lengths.min() < shortest:  # It joins the neighbour that it is more like.
            short = int(lengths.argmin())
            gap = min({short - 1, short} & set(range(len(distances))), key=distances.__getitem__)
        elif max_events and len(firsts) > max_events:  # Short and alike go first.
            gap = int((distances * lengths[:-1] * lengths[1:] / (lengths[:-1] + lengths[1:])).argmin())
        else:
            break
        del firsts[gap + 1]
        sums[gap] += sums[gap + 1]
        sums, distances = np.delete(sums, gap + 1, axis=0), np.delete(distances, gap)
        for near in {gap - 1, gap} & set(range(len(distances))):
            distances[near] = 1 - _cosine(sums[near], sums[near + 1])
    return [range(first, stop) for first, stop in pairwise([*firsts, len(spans)])]


def _new_views(looks: np.ndarray, starts: np.ndarray, ends: np.ndarray, duration: float) -> list[int]:
    """The spans that start an event.

    One does not if its view was seen just before and the view that it follows is soon back. That holds for two
    neighbours that look alike, and for an interview that keeps cutting between two cameras.
    """
    threshold, reach = np.interp(coarseness(duration), [0, 1], SAME_COSINES), longest_interruption(duration)
    seen_before, comes_back = np.zeros((2, len(looks)), bool)
    for index, look in enumerate(looks):
        later = slice(index + 1, np.searchsorted(starts, ends[index] + reach, side="right"))
        same = looks[later] @ look > threshold
        seen_before[later] |= same
        comes_back[index] = same.any()
    return (1 + np.flatnonzero(~(comes_back[:-1] & seen_before[1:]))).tolist()


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(first @ second / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-9))
