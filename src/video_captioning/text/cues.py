"""Text with a start and an end: an event, a subtitle or a stretch of speech."""

from collections.abc import Iterable
from dataclasses import dataclass

Span = tuple[float, float]  # a start and an end, in seconds


@dataclass(frozen=True, order=True)
class Cue:
    """Times are the seconds that a player shows."""

    start: float
    end: float
    text: str


def spoken_between(speech: Iterable[Cue], start: float, end: float) -> str:
    """The words said in a span, taking each cue's words to be evenly spread over it."""
    spoken = []
    for cue in speech:
        if cue.start <= end and start <= cue.end:
            words = cue.text.split()
            step = (cue.end - cue.start) / max(len(words), 1)
            spoken += [word for place, word in enumerate(words) if start <= cue.start + (place + 0.5) * step < end]
    return " ".join(spoken)
