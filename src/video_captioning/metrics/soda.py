"""SODA (Fujita et al., 2020): events are matched one to one and in order, so extra and missing ones both cost."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .bootstrap import ClipStatistics
from .cider import CiderD
from .event_matching import Annotation, MatchedVideo
from .official import Alignments, Pair, meteor_from_counts
from .tokenization import tokenize


def soda_c(videos: Sequence[MatchedVideo], alignments: Alignments) -> ClipStatistics:
    def similarity(sentence: str, references: Sequence[str]) -> float:
        return max(meteor_from_counts(alignments[pair]) for pair in _swapped(sentence, references))

    return _measure(videos, similarity)


def soda_cider(videos: Sequence[MatchedVideo]) -> ClipStatistics:
    """SODA_c's matching with CIDEr-D, weighted by all annotated events, in METEOR's place. It needs no Java."""
    events = [references for video in videos for notes in video.annotations for references in notes.references]
    return _measure(videos, CiderD(events).score)


def meteor_pairs(videos: Sequence[MatchedVideo]) -> Iterator[Pair]:
    for video in videos:
        for annotation in video.annotations:
            for row, event in _candidates(video, annotation):
                yield from _swapped(video.sentences[row], annotation.references[event])


def best_ordered_matching(gains: np.ndarray) -> float:
    """The greatest sum of entries in which each lies below and to the right of the one before."""
    best = np.zeros(gains.shape[1] + 1)
    for row in gains:
        best[1:] = np.maximum.accumulate(np.maximum(best[1:], best[:-1] + row))
    return float(best[-1])


def _measure(videos: Sequence[MatchedVideo], similarity: Callable[[str, Sequence[str]], float]) -> ClipStatistics:
    def f_measure(video: MatchedVideo, annotation: Annotation) -> float:
        gains = np.zeros_like(annotation.overlaps)
        for row, event in _candidates(video, annotation):
            gains[row, event] = similarity(video.sentences[row], annotation.references[event])
        return 2 * best_ordered_matching(gains * annotation.overlaps) / sum(gains.shape)

    return ClipStatistics([np.mean([f_measure(video, notes) for notes in video.annotations]) for video in videos])


def _candidates(video: MatchedVideo, annotation: Annotation) -> list[tuple[int, int]]:
    """The predictions and events whose match could score."""
    return [(row, event) for row, event in np.argwhere(annotation.overlaps).tolist() if tokenize(video.sentences[row])]


def _swapped(sentence: str, references: Sequence[str]) -> list[Pair]:
    # The official code gives METEOR the prediction as the reference, and published scores depend on it.
    return [(reference, (sentence,)) for reference in references]
