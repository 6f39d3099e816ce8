"""BLEU-4, METEOR and CIDEr-D of timed sentences, by the ActivityNet Captions script (Krishna et al., 2017).

At each threshold, a prediction is paired with every event that it overlaps enough, or else with a meaningless
reference. A video's pairs are scored as a corpus of their own, and videos and thresholds are averaged.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from . import bleu, cider
from .bootstrap import ClipStatistics
from .event_matching import NO_REFERENCE, THRESHOLDS, MatchedVideo
from .official import Alignments, Pair, meteor_from_counts


def bleu_4(videos: Sequence[MatchedVideo]) -> ClipStatistics:
    return _measure(videos, lambda pairs: bleu.score_counts(np.sum([bleu.clip_counts(*pair) for pair in pairs], 0)))


def cider_d(videos: Sequence[MatchedVideo]) -> ClipStatistics:
    return _measure(videos, lambda pairs: cider.cider_d(*zip(*pairs, strict=True)))


def meteor(videos: Sequence[MatchedVideo], alignments: Alignments) -> ClipStatistics:
    return _measure(videos, lambda pairs: meteor_from_counts(np.sum([alignments[pair] for pair in pairs], 0)))


def meteor_pairs(videos: Sequence[MatchedVideo]) -> Iterator[Pair]:
    return (pair for video in videos for threshold in THRESHOLDS for pair in _pairs(video, threshold))


def _measure(videos: Sequence[MatchedVideo], score: Callable[[Sequence[Pair]], float]) -> ClipStatistics:
    rows = []
    for video in videos:
        corpora = [_pairs(video, threshold) for threshold in THRESHOLDS]
        scores = {pairs: score(pairs) if pairs else 0.0 for pairs in set(corpora)}
        rows.append(np.mean([scores[pairs] for pairs in corpora]))
    return ClipStatistics(rows)


def _pairs(video: MatchedVideo, threshold: float) -> tuple[Pair, ...]:
    pairs: list[Pair] = []
    for row, sentence in enumerate(video.sentences):
        matches = [
            annotation.references[event]
            for annotation in video.annotations
            for event in np.flatnonzero(annotation.overlaps[row] >= threshold)
        ]
        pairs += [(sentence, references) for references in matches or [(NO_REFERENCE,)]]
    return tuple(pairs)
