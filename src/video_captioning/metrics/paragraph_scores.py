"""Whole paragraphs against each annotator's sentences, as ActivityNet paragraph benchmarks score them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from .bootstrap import ClipStatistics
from .event_matching import NO_REFERENCE, MatchedVideo
from .official import Pair
from .tokenization import count_ngrams

REPEATED_PHRASE_LENGTH = 4


def joined(sentences: Iterable[str]) -> str:
    return ". ".join(sentences)


def pairs(paragraphs: Sequence[str], videos: Sequence[MatchedVideo]) -> list[Pair]:
    """Each paragraph with its references. Where events have several sentences, each goes into some reference."""
    paired = []
    for paragraph, video in zip(paragraphs, videos, strict=True):
        references = (
            joined(sentences[version % len(sentences)] for sentences in annotation.references)
            for annotation in video.annotations
            for version in range(max(map(len, annotation.references)))
        )
        paired.append((_letters(paragraph), tuple(_letters(text) or NO_REFERENCE for text in references)))
    return paired


def repetition(paragraphs: Sequence[str]) -> ClipStatistics:
    """The percentage of a paragraph's four-word phrases that it has used before (Xiong et al., 2018)."""
    rows = []
    for paragraph in paragraphs:
        phrases: Counter[tuple[str, ...]] = Counter()
        for sentence in re.split(r"[.!?]\s", paragraph):
            phrases.update(count_ngrams(_letters(sentence).split(), REPEATED_PHRASE_LENGTH))
        rows.append(100 * (1 - len(phrases) / phrases.total()) if phrases else 0.0)
    return ClipStatistics(rows)


def _letters(text: str) -> str:
    """The paragraph script's own tokens, which keep nothing but letters."""
    return " ".join(re.findall("[a-zA-Z]+", text)).lower()
