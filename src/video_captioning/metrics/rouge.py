"""ROUGE-L (Lin, 2004) as the COCO caption tools define it, which differs from the summarisation packages."""

from collections.abc import Sequence

from .bootstrap import ClipStatistics
from .tokenization import tokenize

RECALL_WEIGHT = 1.2**2


def measure(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> ClipStatistics:
    return ClipStatistics([_clip_score(*pair) for pair in zip(predictions, references, strict=True)])


def _clip_score(prediction: str, references: Sequence[str]) -> float:
    words = tokenize(prediction)
    # The best precision and the best recall may come from different references.
    precision = recall = 0.0
    for sentence in map(tokenize, references):
        if common := _longest_common_subsequence(words, sentence):
            precision = max(precision, common / len(words))
            recall = max(recall, common / len(sentence))
    if not precision:
        return 0.0
    return 100 * (1 + RECALL_WEIGHT) * precision * recall / (recall + RECALL_WEIGHT * precision)


def _longest_common_subsequence(first: Sequence[str], second: Sequence[str]) -> int:
    lengths = [0] * (len(second) + 1)
    for word in first:
        previous = lengths.copy()
        for index, other in enumerate(second):
            lengths[index + 1] = previous[index] + 1 if word == other else max(previous[index + 1], lengths[index])
    return lengths[-1]
