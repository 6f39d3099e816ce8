"""How well a caption fits a video, going by the video's human captions."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

from ..metrics.cider import CiderD
from ..text.repetition import words_of
from ..text.sentences import has_loose_end
from ..text.words import STOP_WORDS, content_words

UNCONFIRMED_WORD_COST = 0.15


class CaptionJudge:
    """Measures with word statistics from one set of videos: consensus (CIDEr-D), information and faults."""

    def __init__(self, groups: Sequence[Sequence[str]]) -> None:
        self.groups = groups

    @cached_property
    def cider(self) -> CiderD:
        return CiderD(self.groups)

    def information(self, captions: Sequence[str], references: Sequence[str], own: bool = False) -> list[float]:
        """Rare words count for a caption as far as the references confirm them, and against it if none does.

        Args:
            own: The captions are among the references, and must not confirm themselves.
        """
        mentions = Counter(word for reference in set(references) for word in content_words(reference))

        def worth(word: str) -> float:
            rarity = math.log(len(self.groups) / max(self._videos_with_word[word], 1))
            return rarity * (math.sqrt((mentions[word] - own) / len(references)) or -UNCONFIRMED_WORD_COST)

        return [sum(map(worth, content_words(caption))) for caption in captions]

    def count_faults(self, caption: str) -> int:
        """The number of content words said again, word pairs that nobody wrote, and loose ends like "on the"."""
        words = [word for word in words_of(caption) if len(word) > 1 and word not in STOP_WORDS]
        unknown = sum(pair not in self._pairs for pair in _pairs_of(caption))
        return len(words) - len(set(words)) + unknown + has_loose_end(caption)

    @cached_property
    def _pairs(self) -> set[tuple[str, str]]:
        return {pair for captions in self.groups for text in captions for pair in _pairs_of(text)}

    @cached_property
    def _videos_with_word(self) -> Counter[str]:
        return Counter(
            word for captions in self.groups for word in {word for text in captions for word in content_words(text)}
        )


def _pairs_of(caption: str) -> Iterable[tuple[str, str]]:
    return pairwise(["", *words_of(caption), ""])
