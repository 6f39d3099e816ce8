"""Reading and writing SubRip (SRT) and WebVTT subtitles."""

import html
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .cues import Cue

MAX_SUBTITLE_BYTES = 20 * 1024**2

# Parsed here because subtitle libraries misread YouTube's files, whose cues hold blank lines and times of their own.
_TIME = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[.,](\d{1,3}))?"
_TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}(?:\s|$)")
_LIKE_TIMING = re.compile(r"\s*-?\d[\d:.,\s]*-->")
_MARKUP = re.compile(r"</?[a-z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE)
# Sound descriptions, lyrics, and the marks for a change of speaker.
_NOT_SPEECH = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|\*[^*]*\*|[♪♫][^♪♫]*[♪♫]?|>>+|^\s*-+(?!\d)", re.MULTILINE)
# Each cue of a rolling caption starts as the one before ends.
_ROLLING_GAP_SECONDS = 0.05
# SRT has no escapes. These full-width forms read the same, and no player takes them for markup.
_SRT_LOOKALIKES = str.maketrans({mark: chr(ord(mark) + 0xFEE0) for mark in "<>{}\\"})

Chunk = Mapping[str, Any]


def read_subtitles(path: str | os.PathLike) -> list[Cue]:
    """What is said in an SRT or WebVTT file, in order, without markup, sound descriptions or rolling repeats.

    Raises:
        ValueError: If the file is missing, too large or not subtitles. The message names it and the cause.
    """
    try:
        return list(_without_rolling(sorted(_parse(_read_text(path)), key=lambda cue: cue.start)))
    except OSError as error:
        raise ValueError(f"Cannot read the subtitles {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ValueError(f"Cannot read the subtitles {path}: the text is not UTF-8; save it as UTF-8.") from error
    except ValueError as error:
        raise ValueError(f"Cannot read the subtitles {path}: {error}.") from error


def spoken_text(text: str) -> str:
    """Only the words that somebody says: "[Music]" and "(laughs)" leave nothing."""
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
    """Line breaks and other control characters become spaces."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


def _read_text(path: str | os.PathLike) -> str:
    with Path(path).expanduser().open("rb") as file:
        content = file.read(MAX_SUBTITLE_BYTES + 1)
    if len(content) > MAX_SUBTITLE_BYTES:
        raise ValueError(f"the file is over the limit of {MAX_SUBTITLE_BYTES:,} bytes")
    return content.decode(json.detect_encoding(content))  # UTF-8, -16 or -32, with or without a byte order mark


def _parse(text: str) -> Iterator[Cue]:
    """Every cue, with its spoken lines kept apart."""
    lines = text.splitlines()
    starts = [index for index, line in enumerate(lines) if _LIKE_TIMING.match(line)]
    is_vtt = text.lstrip().startswith("WEBVTT")
    if not starts and text.strip() and not is_vtt:
        raise ValueError("it is not an SRT or WebVTT file")
    for first, following in zip(starts, [*starts[1:], len(lines)], strict=False):
        timing = _TIMING.match(lines[first])
        if timing is None:
            raise ValueError(f"line {first + 1} is not a timing such as 00:00:01.000 --> 00:00:02.500")
        start, end = _seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:])
        if end < start:
            raise ValueError(f"the cue on line {first + 1} ends before it starts")
        body = [line.strip("\ufeff \t") for line in lines[first + 1 : following]]
        if body and following < len(lines) and body[-1].isdigit():  # the next cue's number
            body.pop()
        if is_vtt and "" in body[1:]:  # Comments, styles and the next cue's name may follow.
            body = body[: body.index("", 1) if lines[first + 1] else 0]
        yield Cue(start, end, spoken_text(html.unescape(_MARKUP.sub("", "\n".join(body)))))


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return float(f"{int(hours or 0) * 3600 + int(minutes) * 60 + int(seconds)}.{fraction or 0}")


def _without_rolling(cues: Iterable[Cue]) -> Iterator[Cue]:
    """Automatic captions scroll: a cue opens with the lines that closed the one before, which were said only once."""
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
