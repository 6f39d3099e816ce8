"""What every kind of source is read into."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

from ..annotations.timed import TimedAnnotation
from ..text.cues import Cue

PROBLEMS_SHOWN = 50


@dataclass(frozen=True, slots=True)
class Group:
    """The captions of one video. Where there is only text, the sentences' own embeddings stand in for frames."""

    captions: Sequence[str]
    video_key: bytes | None = None
    sentence_keys: Sequence[bytes] = ()
    triplets: Sequence[Sequence[str]] = ()  # one for each caption
    timeline: TimedAnnotation | None = None  # its events are the captions or, without labels, its speech is


def fingerprint_text(group: Group) -> str:
    """The text by which a run's record knows a group. It is fixed, whatever the classes are named, so runs resume."""

    def listed(cues: Sequence[Cue]) -> str:
        return f"[{', '.join(f'Cue(start={cue.start!r}, end={cue.end!r}, text={cue.text!r})' for cue in cues)}]"

    timed = group.timeline and (
        f"Timeline(duration={group.timeline.duration!r}, events={listed(group.timeline.events)}, "
        f"speech={listed(group.timeline.speech)}, subset={group.timeline.subset!r})"
    )
    return (
        f"Group(captions={group.captions!r}, video_key={group.video_key!r}, sentence_keys={group.sentence_keys!r}, "
        f"triplets={group.triplets!r}, timeline={timed})"
    )


def kept_indices(count: int, fraction: float) -> list[int]:
    """A fixed random part of `count` things. A larger fraction holds every smaller one."""
    return sorted(random.Random(0).sample(range(count), count)[: math.ceil(fraction * count)])


def report_unreadable(source: str, problems: Sequence[str], total: int) -> None:
    if problems:
        listed = "".join(f"\n  {problem}" for problem in problems[:PROBLEMS_SHOWN])
        raise ValueError(f"{source}: {len(problems)} of {total} videos cannot be read:{listed}")
