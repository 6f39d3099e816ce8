"""CIDEr-D (Vedantam et al., 2015), fast enough to serve as a training reward."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from .bootstrap import ClipStatistics
from .tokenization import tokenize

MAX_ORDER = 4
LENGTH_SIGMA = 6.0
# The paper's factor of 10, times the 100 of published tables.
SCALE = 1000.0
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class CiderD:
    """Scores captions with n-gram weights from a fixed corpus.

    Args:
        references: Each clip's raw captions. An n-gram weighs less the more clips it occurs in.
    """

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        if not references:
            raise ValueError("CIDEr-D needs the captions of at least one clip.")
        keys_by_clip = [
            np.unique(np.concatenate([keys for keys, _ in _ngrams([tokenize(caption) for caption in captions])]))
            for captions in references
        ]
        self._keys, clip_counts = np.unique(np.concatenate(keys_by_clip), return_counts=True)
        if not self._keys.size:
            raise ValueError("CIDEr-D needs reference captions that contain words.")
        self._unseen_weight = np.log(len(references))
        self._weights = self._unseen_weight - np.log(clip_counts)

    def score(self, candidate: str, references: Sequence[str]) -> float:
        """Score one caption against its clip's references."""
        return self.scores([candidate], references)[0]

    def scores(self, candidates: Sequence[str], references: Sequence[str]) -> list[float]:
        """Score several captions of one clip, for little more than the cost of one."""
        if not references:
            raise ValueError("CIDEr-D needs at least one reference for each caption.")
        count = len(candidates)
        return self._pairwise_scores([*candidates, *references])[:count, count:].mean(axis=1).tolist()

    def consensus(self, captions: Sequence[str]) -> list[float]:
        """Score each of a clip's captions against the others. A lone caption scores 0."""
        if len(captions) < 2:
            return [0.0] * len(captions)
        scores = self._pairwise_scores(captions)
        np.fill_diagonal(scores, 0.0)
        return (scores.sum(axis=1) / (len(captions) - 1)).tolist()

    def _pairwise_scores(self, captions: Sequence[str]) -> np.ndarray:
        """Return a (candidate, reference) matrix over the captions."""
        sentences = [tokenize(caption) for caption in captions]
        cosines = np.zeros((len(sentences), len(sentences)))
        for keys, owners in _ngrams(sentences):
            distinct_keys, columns = np.unique(keys, return_inverse=True)
            counts = np.zeros((len(sentences), len(distinct_keys)))
            np.add.at(counts, (owners, columns), 1.0)
            weighted = counts * self._weights_of(distinct_keys) ** 2
            # Clipping as matrix products: min(a, b) is the number of levels that both counts reach.
            levels = range(1, int(counts.max(initial=0)) + 1)
            overlap = sum((counts >= level) @ np.where(counts >= level, weighted, 0.0).T for level in levels)
            norms = np.sqrt((counts * weighted).sum(axis=1))
            norms[norms == 0] = 1.0
            cosines += overlap / np.outer(norms, norms)
        lengths = np.array([len(words) for words in sentences])
        length_penalty = np.exp(-(np.subtract.outer(lengths, lengths) ** 2) / (2 * LENGTH_SIGMA**2))
        return SCALE * length_penalty * cosines / MAX_ORDER

    def _weights_of(self, keys: np.ndarray) -> np.ndarray:
        positions = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[positions] == keys, self._weights[positions], self._unseen_weight)


def measure(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> ClipStatistics:
    """Score each clip, with n-gram weights from these same references, as benchmarks do."""
    scorer = CiderD(references)
    return ClipStatistics([scorer.score(*pair) for pair in zip(predictions, references, strict=True)])


def cider_d(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """Return the corpus score: pycocoevalcap's CIDEr times 100."""
    return measure(predictions, references).value


def _ngrams(sentences: Sequence[Sequence[str]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each order, every n-gram's key and the index of its sentence.

    Keys are 64-bit hashes, because a training corpus has millions of n-grams and tuples would fill the memory.
    """
    words = np.array([_word_key(word) for sentence in sentences for word in sentence], dtype=np.uint64)
    owners = np.repeat(np.arange(len(sentences)), [len(sentence) for sentence in sentences])
    keys = words
    for offset in range(MAX_ORDER):
        if offset:
            keys = keys[:-1] * _HASH_MULTIPLIER + words[offset:]
        within_sentence = owners[: len(keys)] == owners[offset:]
        yield keys[within_sentence], owners[offset:][within_sentence]


@cache
def _word_key(word: str) -> int:
    # The built-in hash differs between processes, which would break a pickled scorer.
    return int.from_bytes(hashlib.blake2b(word.encode(), digest_size=8).digest())
