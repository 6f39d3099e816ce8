"""Text with a start and an end: an event, a subtitle or a stretch of speech."""

from collections.abc import Iterable
from dataclasses import dataclass

type Span = tuple[float, float]  # a start and an end, in seconds


@dataclass(frozen=True, order=True)
class Cue:
    """Times are the seconds that a player shows."""

    start: float
    end: float
    text: str


def format_time(seconds: float, tenths: bool = False) -> str:
    """A time as a player shows it, rounded down: 0:07, 12:34 or 1:02:03, or 0:07.6 with `tenths`."""
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    minutes, rest = divmod(whole, 60)
    text = f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    return f"{text}.{milliseconds // 100}" if tenths else text


def spoken_between(speech: Iterable[Cue], start: float, end: float) -> str:
    """The words said in a span, taking each cue's words to be evenly spread over it."""
    spoken = []
    for cue in speech:
        if cue.start <= end and start <= cue.end:
            words = cue.text.split()
            step = (cue.end - cue.start) / max(len(words), 1)
            spoken += [word for place, word in enumerate(words) if start <= cue.start + (place + 0.5) * step < end]
    return " ".join(spoken)
