"""Writes events as the chapter list of a YouTube description."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from .cues import format_time
from .sentences import as_sentence
from .subtitles import Chunk, cues_of

logger = logging.getLogger(__name__)

# YouTube's rules. It ignores a list that breaks one.
MIN_CHAPTER_SECONDS = 10
MIN_CHAPTERS = 3
MAX_TITLE_LENGTH = 50

_OPENING = re.compile(r"^(?:there (?:is|are) )?(?:(?:an?|the) )?", re.IGNORECASE)
_PHRASE_START = re.compile(r",? (?=(?:and|as|at|before|for|from|in|into|near|on|that|then|while|who|with) )|, ")
# A description may not hold angle brackets, and a time inside a title would start a chapter of its own.
_LOOKALIKES = {"<": "\uff1c", ">": "\uff1e", ":": "\u2236"}
_RESERVED = re.compile(r"[<>]|(?<=\d):(?=\d\d)")


@dataclass
class _Chapter:
    start: int
    end: int
    title: str
    # How long the event lasts that the title describes.
    title_seconds: float

    @property
    def seconds(self) -> int:
        return self.end - self.start


def to_chapters(chunks: Iterable[Chunk], name: str = "this video") -> str:
    """Lines such as "1:05 Man frying shrimp" for a result's `chunks`: from 0:00, with no gaps, 10 s or more each.

    A shorter event joins a neighbour, and the longer of them gives the title. No chapter is made up: if fewer
    remain than the three that YouTube needs, they are returned with a warning about `name`.
    """
    cues = cues_of(chunks)
    edges = [0, *(int(cue.start) for cue in cues[1:]), *(int(cue.end) for cue in cues[-1:])]
    chapters: list[_Chapter] = []
    for cue, (start, end) in zip(cues, pairwise(edges), strict=True):
        chapters.append(_Chapter(start, end, _title(cue.text), cue.end - cue.start))
        while len(chapters) > 1 and (
            chapters[-2].seconds < MIN_CHAPTER_SECONDS or chapters[-2].title == chapters[-1].title
        ):
            _join_last_two(chapters)
    if len(chapters) > 1 and chapters[-1].seconds < MIN_CHAPTER_SECONDS:
        _join_last_two(chapters)
    if len(chapters) < MIN_CHAPTERS:
        logger.warning("YouTube needs %d chapters to show any, and %s has %d.", MIN_CHAPTERS, name, len(chapters))
    return "".join(f"{format_time(chapter.start)} {chapter.title}\n" for chapter in chapters)


def _join_last_two(chapters: list[_Chapter]) -> None:
    first, second = chapters[-2:]
    longer = max(first, second, key=lambda chapter: chapter.title_seconds)
    chapters[-2:] = [_Chapter(first.start, second.end, longer.title, longer.title_seconds)]


def _title(caption: str) -> str:
    """A headline: no opening article or full stop, and cut between phrases where it is too long."""
    title = _OPENING.sub("", caption, count=1).rstrip(". ") or caption
    is_long = len(title) > MAX_TITLE_LENGTH
    if is_long:
        cuts = [match.start() for match in _PHRASE_START.finditer(title)]
        cuts = [cut for cut in cuts if MAX_TITLE_LENGTH * 0.6 <= cut <= MAX_TITLE_LENGTH]
        title = title[: cuts[-1]] if cuts else title[: MAX_TITLE_LENGTH + 1].rsplit(" ", 1)[0]
    title = as_sentence(title, cut_short=is_long).rstrip(".") or title
    return _RESERVED.sub(lambda match: _LOOKALIKES[match[0]], title[:MAX_TITLE_LENGTH]).strip()
