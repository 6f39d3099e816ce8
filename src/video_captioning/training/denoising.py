"""Span masking, for the pretraining task of recovering lost parts of the speech."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from ..tokens import NUM_MASKS

MASKED_SHARE = 0.25
SPAN_TOKENS = 3


def mask_spans(ids: Sequence[int], first_mask_id: int, seed: int) -> tuple[list[int], list[int]]:
    """The tokens with a sentinel in place of each masked span, and each sentinel followed by what it hides."""
    count = min(max(round(MASKED_SHARE * len(ids) / SPAN_TOKENS), 1), NUM_MASKS)
    starts = np.random.default_rng(seed).integers(len(ids), size=count).tolist()
    masked = {start + offset for start in starts for offset in range(SPAN_TOKENS)}
    damaged, hidden, sentinel = [], [], first_mask_id
    for is_masked, run in groupby(enumerate(ids), key=lambda pair: pair[0] in masked):
        tokens = [token for _, token in run]
        if is_masked:
            damaged.append(sentinel)
            hidden += [sentinel, *tokens]
            sentinel += 1
        else:
            damaged += tokens
    return damaged, hidden
