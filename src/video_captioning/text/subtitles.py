"""Reads and writes SubRip (SRT) and WebVTT subtitles."""

import html
import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from .cues import Cue, Span
from .files import TextFileError, read_text

logger = logging.getLogger(__name__)

MAX_SUBTITLE_BYTES = 20 * 1024**2

# Parsed here because subtitle libraries misread YouTube's files, whose cues hold blank lines and times of their own.
_TIME = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[.,](\d{1,9}))?"
_TIMING = re.compile(rf"\s*{_TIME}\s*--?>\s*{_TIME}(?:\s|$)")
# A line with a time on either side of an arrow starts a cue, even if it cannot be read.
_LIKE_TIMING = re.compile(r"^(?:[^\S\n]*+-?\d[\d:.,\t ]*+-->|.*?->[ \t]*+-?\d++:\d++:\d).*", re.MULTILINE)
_MANY_BLANK_LINES = re.compile(r"\n(?:[ \t]*+\n){3,}+")
_MARKUP = re.compile(r"</?[a-z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE)
# Sound descriptions, lyrics, and the marks for a change of speaker.
_NOT_SPEECH = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|\*[^*]*\*|[♪♫][^♪♫]*[♪♫]?|>>+|^[^\S\n]*-+(?!\d)", re.MULTILINE)
# Each cue of a rolling caption starts as the one before ends.
_ROLLING_GAP_SECONDS = 0.05
# SRT has no escapes. These full-width forms read the same, and no player takes them for markup.
_SRT_LOOKALIKES = str.maketrans({mark: chr(ord(mark) + 0xFEE0) for mark in "<>{}\\"})

type Chunk = Mapping[str, Any]


def read_subtitles(path: str | os.PathLike) -> list[Cue]:
    """What is said in an SRT or WebVTT file, in order, without markup, sound descriptions or rolling repeats.

    A cue whose timing is unreadable, negative or backwards is left out with a warning.

    Raises:
        ValueError: If the file is missing, too large or not subtitles. The message names it and the cause.
    """
    text = read_text(Path(path).expanduser(), MAX_SUBTITLE_BYTES)
    is_vtt = text.lstrip().startswith("WEBVTT")
    cues, problems = [], []
    for line, timing, body in _blocks(text):
        try:
            cues.append(Cue(*_span(timing), _cue_text(body, is_vtt)))
        except ValueError as error:
            problems.append((line, str(error)))
    if problems:
        line, cause = problems[0]
        if not cues:
            raise TextFileError(path, cause, line)
        total = len(problems) + len(cues)
        logger.warning("%s: left out %d of %d cues. On line %d, %s.", path, len(problems), total, line, cause)
    if not cues and text.strip() and not is_vtt:
        raise TextFileError(path, "it is not an SRT or WebVTT file")
    return list(_without_rolling(sorted(cues, key=lambda cue: cue.start)))


def spoken_text(text: str) -> str:
    """The words that somebody says: "[Music]" and "(laughs)" leave nothing."""
    spoken = unicodedata.normalize("NFC", _NOT_SPEECH.sub(" ", text))
    return "\n".join(" ".join(line.split()) for line in spoken.splitlines() if any(map(str.isalnum, line)))


def to_vtt(chunks: Iterable[Chunk]) -> str:
    """A WebVTT file of a result's `chunks`."""
    cues = (f"\n{timing}\n{html.escape(text, quote=False)}\n" for timing, text in _timed_lines(chunks, "."))
    return "WEBVTT\n" + "".join(cues)


def to_srt(chunks: Iterable[Chunk]) -> str:
    """An SRT file of a result's `chunks`."""
    return "\n".join(
        f"{number}\n{timing}\n{text.translate(_SRT_LOOKALIKES)}\n"
        for number, (timing, text) in enumerate(_timed_lines(chunks, ","), start=1)
    )


def cues_of(chunks: Iterable[Chunk]) -> list[Cue]:
    """The chunks that have text, in order, each on one line."""
    cues = (Cue(chunk["timestamp"][0], chunk["timestamp"][1], one_line(chunk["text"])) for chunk in chunks)
    return sorted(cue for cue in cues if cue.text)


def one_line(text: str) -> str:
    """The text with spaces for its line breaks and other control characters."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


def _blocks(text: str) -> Iterator[tuple[int, str, str]]:
    """Each timing's line number, its line, and the text from there to the next cue's number or timing."""
    line, counted = 1, 0
    for timing, following in pairwise(chain(_LIKE_TIMING.finditer(text), [None])):
        assert timing is not None
        line, counted = line + text.count("\n", counted, timing.start()), timing.start()
        body = text[timing.end() + 1 : following.start() if following else None]
        rest, line_feed, last_line = body.removesuffix("\n").rpartition("\n")
        yield line, timing[0], rest + line_feed if following and last_line.strip("\ufeff \t").isdigit() else body


def _span(line: str) -> Span:
    timing = _TIMING.match(line)
    if timing is None:
        raise ValueError("the timing is negative or not written as 00:00:01.000 --> 00:00:02.500")
    start, end = _seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:])
    if end < start:
        raise ValueError("the cue ends before it starts")
    return start, end


def _cue_text(body: str, is_vtt: bool) -> str:
    """What is said in a cue, with its lines kept apart."""
    lines = [line.strip("\ufeff \t") for line in _MANY_BLANK_LINES.sub("\n\n\n", body).splitlines()]
    if is_vtt and "" in lines[1:]:  # Comments, styles and the next cue's name may follow.
        lines = [] if body.startswith("\n") else lines[: lines.index("", 1)]
    return spoken_text(html.unescape(_MARKUP.sub("", "\n".join(lines))))


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return float(f"{int(hours or 0) * 3600 + int(minutes) * 60 + int(seconds)}.{fraction or 0}")


def _without_rolling(cues: Iterable[Cue]) -> Iterator[Cue]:
    """The cues with each line once. Automatic captions scroll: a cue opens with the lines that closed the last."""
    shown: list[str] = []
    shown_until = 0.0
    for cue in cues:
        lines = cue.text.splitlines()
        repeated = 0
        if cue.start - shown_until < _ROLLING_GAP_SECONDS:
            repeated = next((count for count in (3, 2, 1) if shown[-count:] == lines[:count]), 0)
        if said := " ".join(lines[repeated:]):
            yield Cue(cue.start, cue.end, said)
        shown, shown_until = lines, cue.end


def _timed_lines(chunks: Iterable[Chunk], decimal_mark: str) -> Iterator[tuple[str, str]]:
    for cue in cues_of(chunks):
        start = round(cue.start * 1000)
        end = max(round(cue.end * 1000), start + 1)  # A still image has no duration, but a cue must.
        yield f"{_timestamp(start, decimal_mark)} --> {_timestamp(end, decimal_mark)}", cue.text


def _timestamp(milliseconds: int, decimal_mark: str) -> str:
    seconds = milliseconds // 1000
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal_mark}{milliseconds % 1000:03}"
