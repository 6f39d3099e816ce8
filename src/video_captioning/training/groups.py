"""What every kind of source is read into."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from ..annotations.timelines import Timeline

PROBLEMS_SHOWN = 50


@dataclass(frozen=True, slots=True)
class Group:
    """The captions of one video. Where there is only text, the sentences' own embeddings stand in for frames."""

    captions: Sequence[str]
    video_key: bytes | None = None
    sentence_keys: Sequence[bytes] = ()
    triplets: Sequence[Sequence[str]] = ()  # one for each caption
    timeline: Timeline | None = None  # its events are the captions or, without labels, its speech is


def kept_indices(count: int, fraction: float) -> list[int]:
    """A fixed random part of `count` things. A larger fraction holds every smaller one."""
    return sorted(random.Random(0).sample(range(count), count)[: math.ceil(fraction * count)])


def report_unreadable(source: str, problems: Sequence[str], total: int) -> None:
    if problems:
        listed = "".join(f"\n  {problem}" for problem in problems[:PROBLEMS_SHOWN])
        raise ValueError(f"{source}: {len(problems)} of {total} videos cannot be read:{listed}")
