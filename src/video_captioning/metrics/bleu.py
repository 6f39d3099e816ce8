"""Corpus BLEU-4 (Papineni et al., 2002), unsmoothed, with the closest reference length."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from .bootstrap import ClipStatistics
from .tokenization import count_ngrams, tokenize

MAX_ORDER = 4


def measure(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> ClipStatistics:
    return ClipStatistics([_clip_counts(*pair) for pair in zip(predictions, references, strict=True)], _corpus_score)


def _clip_counts(prediction: str, references: Sequence[str]) -> list[int]:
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


def _corpus_score(counts: np.ndarray) -> float:
    matched, proposed, reference_length = counts[:MAX_ORDER], counts[MAX_ORDER:-1], counts[-1]
    if not matched.all():
        return 0.0
    log_brevity_penalty = min(0.0, 1 - reference_length / proposed[0])
    return float(100 * np.exp(np.log(matched / proposed).mean() + log_brevity_penalty))
