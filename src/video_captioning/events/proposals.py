"""Propose events: find where a video's embeddings change."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..text.cues import Span
from .merging import coarseness
from .scanning import Scan

# What one more event must explain, in seconds of the video's own variance: in a single shot, and in varied footage,
# where one event can span several shots.
PENALTIES = (2.0, 3.5)
VARIANCES = (0.2, 0.7)
# Below this variance a video is one picture with noise, and the penalty falls no further.
MIN_VARIANCE = 0.05
# How far the head's logits move the penalty. It knows changes of scene, so it has no say inside one shot.
HEAD_WEIGHT = 0.2
# The search looks back over this many encoded frames, which keeps it linear. Merging rejoins what that splits.
LOOKBACK = 128


@torch.no_grad()
def propose_spans(scan: Scan, boundary_head: Callable[[Tensor], Tensor] | None = None) -> list[Span]:
    """Spans that cover the video in order, by a change-point search that the learned head, if given, guides."""
    embeds = scan.encoded.frames.cpu().double().numpy()
    first_steps = np.searchsorted(scan.rows, np.arange(len(embeds) + 1))
    seconds = np.bincount(scan.rows) * (scan.times[1] - scan.times[0])
    # A short video is judged against its own variety, so that a change of action inside one shot counts.
    # A long one is judged against that of unrelated footage, which is 1.
    variance = max(1 - np.square(np.average(embeds, axis=0, weights=seconds)).sum(), MIN_VARIANCE)
    coarse = coarseness(scan.duration)
    scale = variance + (1 - variance) * coarse
    variety = np.interp(scale, VARIANCES, [0, 1])
    penalties = np.full(len(embeds) - 1, scale * np.interp(variety, [0, 1], PENALTIES))
    if boundary_head is not None and coarse < 1:  # It learned from a frame a second, which a long video lacks.
        logits = boundary_head(scan.frames).cpu().double().numpy()[first_steps[1:-1] - 1]
        penalties *= np.exp(-HEAD_WEIGHT * variety * (1 - coarse) * logits)
    points = [0, *change_points(embeds, seconds, penalties), -1]
    return list(pairwise(scan.edges[first_steps[points]].tolist()))


def change_points(embeds: np.ndarray, weights: np.ndarray, penalties: np.ndarray) -> list[int]:
    """The rows that start a new part, such that the scatter inside the parts plus the gaps' penalties is least."""
    count = len(embeds)
    sums = np.pad(np.cumsum(embeds * weights[:, None], axis=0), ((1, 0), (0, 0)))
    masses, squares = np.pad(np.cumsum(weights), (1, 0)), np.square(sums).sum(axis=1)
    costs, previous = np.zeros(count + 1), np.zeros(count + 1, int)
    for end, penalty in enumerate([*penalties, 0.0], start=1):
        starts = slice(max(end - LOOKBACK, 0), end)
        # A part's scatter is a constant less |its sum|^2 / its weight.
        explained = (squares[end] + squares[starts] - 2 * sums[starts] @ sums[end]) / (masses[end] - masses[starts])
        totals = costs[starts] - explained
        previous[end], costs[end] = starts.start + totals.argmin(), totals.min() + penalty
    points = [count]
    while previous[points[-1]]:
        points.append(int(previous[points[-1]]))
    return points[:0:-1]
