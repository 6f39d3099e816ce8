"""How varied captions are: among themselves, against the training set, and within one sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from .bootstrap import ClipStatistics
from .tokenization import count_ngrams, tokenize

REPEATED_PHRASE_LENGTH = 3


def distinct(predictions: Sequence[str]) -> ClipStatistics:
    """Different captions, as a percentage of the clips."""
    spellings = [_letters(caption) for caption in predictions]
    counts = Counter(spellings)
    # Counting again in each resample would mistake a clip drawn twice for a repeated caption.
    return ClipStatistics([100 / counts[spelling] for spelling in spellings])


def copied(predictions: Sequence[str], training_captions: Iterable[str]) -> ClipStatistics:
    """The percentage of captions that are in the training set."""
    known = {_letters(caption) for caption in training_captions}
    return ClipStatistics([100 * (_letters(caption) in known) for caption in predictions])


def repetition(predictions: Sequence[str]) -> ClipStatistics:
    """The percentage of captions that say a three-word phrase twice."""
    phrases = (count_ngrams(tokenize(caption), REPEATED_PHRASE_LENGTH) for caption in predictions)
    return ClipStatistics([100 * (counts.total() > len(counts)) for counts in phrases])


def _letters(caption: str) -> str:
    """The caption without spaces, punctuation or case, since crowd text writes "rubik s" for "Rubik's"."""
    return re.sub(r"\W", "", caption.casefold())
