"""Choosing which of a video's captions teach which style."""

import math
from collections.abc import Sequence

from ..tokens import PLAIN_STYLE, STYLES
from .judge import CaptionJudge

MIN_CAPTIONS_TO_RANK = 4
# A detailed caption must be among this share by consensus, which rules out the long but eccentric ones.
RELIABLE_SHARE = 0.65


def style_pools(
    captions: Sequence[str], judge: CaptionJudge, style: str = "auto", share: float = 0.35
) -> dict[str, list[int]]:
    """The indices of the captions that teach each style.

    `concise` learns from the captions most like the others, and `detailed` from those that say most that is true.
    """
    everything = list(range(len(captions)))
    if style != "auto":
        return {style: everything}
    if len(captions) < MIN_CAPTIONS_TO_RANK:
        return dict.fromkeys(STYLES, everything)
    consensus, information = judge.cider.consensus(captions), judge.information(captions, captions, own=True)
    by_consensus = sorted(everything, key=lambda index: -consensus[index])
    reliable = by_consensus[: math.ceil(RELIABLE_SHARE * len(captions))]
    count = max(math.ceil(share * len(captions)), 2)
    return {
        "detailed": sorted(reliable, key=lambda index: -information[index])[:count],
        "concise": by_consensus[:count],
        PLAIN_STYLE: everything,
    }
