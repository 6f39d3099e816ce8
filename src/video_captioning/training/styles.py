"""Choosing which of a video's captions teach which style."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from ..metrics.cider import CiderD
from ..tokens import PLAIN_STYLE, STYLES
from ..words import content_words

MIN_CAPTIONS_TO_RANK = 4
CHOSEN_SHARE = 0.35
# A detailed caption must be among this share by consensus, which rules out the long but eccentric ones.
RELIABLE_SHARE = 0.65
UNCONFIRMED_WORD_COST = 0.15


class StyleChooser:
    """`concise` learns from the captions most like the others; `detailed` from those that say most that is true."""

    def __init__(self, groups: Sequence[Sequence[str]], style: str = "auto") -> None:
        self.groups, self.style = groups, style

    def __call__(self, captions: Sequence[str]) -> dict[str, list[int]]:
        """The indices of the captions that teach each style."""
        everything = list(range(len(captions)))
        if self.style != "auto":
            return {self.style: everything}
        if len(captions) < MIN_CAPTIONS_TO_RANK:
            return dict.fromkeys(STYLES, everything)
        consensus, information = self._cider.consensus(captions), self._information(captions)
        by_consensus = sorted(everything, key=lambda index: -consensus[index])
        reliable = by_consensus[: math.ceil(RELIABLE_SHARE * len(captions))]
        count = math.ceil(CHOSEN_SHARE * len(captions))
        return {
            "detailed": sorted(reliable, key=lambda index: -information[index])[:count],
            "concise": by_consensus[:count],
            PLAIN_STYLE: everything,
        }

    def _information(self, captions: Sequence[str]) -> list[float]:
        """Rare words count for a caption as far as other captions confirm them, and against it if none does."""
        mentions = Counter(word for caption in set(captions) for word in content_words(caption))

        def worth(word: str) -> float:
            rarity = math.log(len(self.groups) / self._videos_with_word[word])
            return rarity * (math.sqrt((mentions[word] - 1) / len(captions)) or -UNCONFIRMED_WORD_COST)

        return [sum(map(worth, content_words(caption))) for caption in captions]

    @cached_property
    def _cider(self) -> CiderD:
        return CiderD(self.groups)

    @cached_property
    def _videos_with_word(self) -> Counter[str]:
        return Counter(
            word for captions in self.groups for word in {word for text in captions for word in content_words(text)}
        )
