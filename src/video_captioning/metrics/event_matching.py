"""A video's predicted events beside its annotated ones, and how well their times agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..text.cues import Cue
from .bootstrap import ClipStatistics
from .tokenization import tokenize

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
# The official script reads no more than this many of a video's predictions.
MAX_EVENTS = 1000
# Stands for a reference that nothing can match, as the official script's random string does.
NO_REFERENCE = "qzxvjkwqzxvjkw"
# The official guard against an empty union. It also puts a tIoU that equals a threshold just below it.
_EPSILON = 1e-8


@dataclass(frozen=True)
class Annotation:
    """One annotator's events in order of their start. Sentences with the same span are references for one event."""

    references: list[tuple[str, ...]]
    overlaps: np.ndarray  # (predictions, events) tIoU


class MatchedVideo:
    """Predictions in order of their start, with each annotator's events. Times are taken as they are given."""

    def __init__(self, predicted: Sequence[Cue], annotators: Sequence[Sequence[Cue]]) -> None:
        ordered = sorted(predicted[:MAX_EVENTS], key=lambda cue: cue.start)
        spans = [(cue.start, cue.end) for cue in ordered]
        self.sentences = [_ascii(cue.text) for cue in ordered]
        self.annotations = []
        for cues in annotators:
            events: dict[tuple[float, float], list[str]] = {}
            for cue in sorted(cues, key=lambda cue: cue.start):
                text = _ascii(cue.text)
                events.setdefault((cue.start, cue.end), []).append(text if tokenize(text) else NO_REFERENCE)
            self.annotations.append(Annotation(list(map(tuple, events.values())), temporal_iou(spans, list(events))))


def temporal_iou(first: Sequence[tuple[float, float]], second: Sequence[tuple[float, float]]) -> np.ndarray:
    """Intersection over union for every pair of spans. A span that ends before it starts overlaps nothing."""
    (starts, ends), (other_starts, other_ends) = np.reshape(first, (-1, 2)).T, np.reshape(second, (-1, 2)).T
    shared = np.minimum.outer(ends, other_ends) - np.maximum.outer(starts, other_starts)
    union = np.maximum.outer(ends, other_ends) - np.minimum.outer(starts, other_starts)
    return np.divide(shared, union + _EPSILON, out=np.zeros(shared.shape), where=shared > 0)


def detection(videos: Sequence[MatchedVideo]) -> dict[str, ClipStatistics]:
    """Precision, recall and F1, over all thresholds and at each. F1 is the harmonic mean of the other two figures."""
    shares = np.array([[_precision_and_recall(video, threshold) for threshold in THRESHOLDS] for video in videos])
    by_suffix = {"": shares.mean(axis=1)} | {f"@{value}": shares[:, index] for index, value in enumerate(THRESHOLDS)}
    figures = {}
    for suffix, rows in by_suffix.items():
        figures[f"precision{suffix}"] = ClipStatistics(rows[:, 0])
        figures[f"recall{suffix}"] = ClipStatistics(rows[:, 1])
        figures[f"f1{suffix}"] = ClipStatistics(rows, _harmonic_mean)
    return figures


def _precision_and_recall(video: MatchedVideo, threshold: float) -> np.ndarray:
    """Precision and recall, each for its best annotator. As in the official script, matches are not one to one."""
    if not video.sentences:
        return np.zeros(2)
    hits = (annotation.overlaps > threshold for annotation in video.annotations)
    return 100 * np.max([(hit.any(axis=1).mean(), hit.any(axis=0).mean()) for hit in hits], axis=0)


def _harmonic_mean(pair: np.ndarray) -> float:
    return float(2 * pair.prod() / pair.sum()) if pair.any() else 0.0


def _ascii(text: str) -> str:
    """The text with a space for each character outside ASCII, as the official scripts read it."""
    return text if text.isascii() else "".join(letter if letter.isascii() else " " for letter in text)
