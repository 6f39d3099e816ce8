"""Corpus BLEU-4 (Papineni et al., 2002), unsmoothed, with the closest reference length."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from .bootstrap import ClipStatistics
from .tokenization import count_ngrams, tokenize

MAX_ORDER = 4
# The official guards against zero. They show in the score of a single video whose sentences are under four words.
_TINY, _SMALL = 1e-15, 1e-9


def measure(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> ClipStatistics:
    return ClipStatistics([clip_counts(*pair) for pair in zip(predictions, references, strict=True)], score_counts)


def clip_counts(prediction: str, references: Sequence[str]) -> list[int]:
    words = tokenize(prediction)
    sentences = [tokenize(reference) for reference in references]
    matched, proposed = [], []
    for order in range(1, MAX_ORDER + 1):
        allowed: Counter[tuple[str, ...]] = Counter()
        for sentence in sentences:
            allowed |= count_ngrams(sentence, order)
        ngrams = count_ngrams(words, order)
        matched.append((ngrams & allowed).total())
        proposed.append(ngrams.total())
    closest_length = min(map(len, sentences), key=lambda length: (abs(length - len(words)), length))
    return [*matched, *proposed, closest_length]


def score_counts(counts: np.ndarray) -> float:
    matched, proposed, reference_length = counts[:MAX_ORDER], counts[MAX_ORDER:-1], counts[-1]
    log_brevity_penalty = min(0.0, 1 - (reference_length + _SMALL) / (proposed[0] + _TINY))
    return float(100 * np.exp(np.log((matched + _TINY) / (proposed + _SMALL)).mean() + log_brevity_penalty))
