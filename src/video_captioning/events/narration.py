"""From a scanned video to timed events and a paragraph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..generation.writing import Caption
from ..progress import progress_bar
from ..text.cues import Cue, Span
from ..text.repetition import gist, without_repeats
from .merging import group_spans, longest_interruption
from .paragraphs import write_paragraph
from .proposals import propose_spans
from .scanning import Scan

BATCH_EVENTS = 32
# Above this cosine two events share a scene, so "a man" in the second can become "he".
SAME_SCENE_COSINE = 0.7
# Below this mean cosine the events are unrelated, and a caption of them all would blend them into something untrue.
SHARED_THEME_COSINE = 0.25

type Describe = Callable[[Sequence[Span]], Sequence[Caption]]


@dataclass(frozen=True, order=True)
class Event(Cue):
    score: float  # the model's confidence in the text, from 0 to 1


@dataclass(frozen=True)
class Narration:
    """What happens in a video: as a paragraph, and as events in order that do not overlap."""

    paragraph: str
    score: float  # the events' scores, weighted by their lengths
    events: list[Event]


def narrate(
    scan: Scan,
    describe: Describe,
    boundary_head: Callable[[Tensor], Tensor] | None = None,
    min_event_duration: float | None = None,
    max_events: int | None = None,
) -> Narration:
    """Propose events that cover the video, then caption them and the whole video together.

    Args:
        describe: Gives a caption for each (start, end). It gets at most `BATCH_EVENTS` at a time.
        min_event_duration: Shorter events join a neighbour. The default is 2 seconds.
        max_events: Neighbours are joined until there are no more than this.
    """
    proposed = propose_spans(scan, boundary_head)
    groups = group_spans(scan, proposed, min_event_duration, max_events)
    spans = [(proposed[group[0]][0], proposed[group[-1]][1]) for group in groups]
    whole = (0.0, scan.duration)
    wanted = list(dict.fromkeys([whole, *spans]))
    captions: dict[Span, Caption] = {}
    with progress_bar("Captioning", len(wanted), "event") as progress:
        for batch in batched(wanted, BATCH_EVENTS, strict=False):
            captions.update(zip(batch, describe(batch), strict=True))
            progress.update(len(batch))
    events = [Event(*span, captions[span].text, captions[span].score) for span in spans]
    return _assemble(scan, events, captions[whole])


def narrate_events(
    scan: Scan,
    events: Sequence[Event],
    describe: Describe,
    min_event_duration: float | None = None,
    max_events: int | None = None,
) -> Narration:
    """As `narrate`, for ordered events that already have their text. With none, the whole video is the event."""
    (overall,) = describe([(0.0, scan.duration)])
    events = events or [Event(0.0, scan.duration, overall.text, overall.score)]
    groups = group_spans(scan, [(event.start, event.end) for event in events], min_event_duration, max_events)
    return _assemble(scan, [_join(events[group.start : group.stop]) for group in groups], overall)


def _assemble(scan: Scan, captioned: Sequence[Event], overall: Caption) -> Narration:
    events: list[Event] = []
    for event in captioned:
        event = replace(event, text=without_repeats(event.text))
        follows = events and event.start - events[-1].end <= longest_interruption(scan.duration)
        if follows and gist(event.text) == gist(events[-1].text):
            event = _join([events.pop(), event])
        events.append(event)
    looks = normalize(torch.stack([scan.mean(event.start, event.end) for event in events]), dim=-1)
    same_scene = ((looks[:-1] * looks[1:]).sum(dim=1) > SAME_SCENE_COSINE).tolist()
    summary = overall.text if _share_a_theme(looks) else ""
    score = np.average([event.score for event in events], weights=[event.end - event.start for event in events])
    return Narration(write_paragraph(summary, events, same_scene), float(score), events)


def _share_a_theme(looks: Tensor) -> bool:
    count = len(looks)
    pair_cosines = float(looks.sum(dim=0).square().sum()) - count  # summed over every ordered pair of events
    return count > 1 and pair_cosines / (count * (count - 1)) > SHARED_THEME_COSINE


def _join(events: Sequence[Event]) -> Event:
    """One event over them all, in the words of the longest."""
    longest = max(events, key=lambda event: event.end - event.start)
    return replace(longest, start=events[0].start, end=events[-1].end)
