"""Writes a paragraph, coarse to fine: what the whole video shows, then its events in order."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from ..text.cues import Cue
from ..text.people import FEMALE, INDIVIDUALS, MALE, any_of
from ..text.repetition import gist, split_sentences, without_details, without_known_details, without_repeats, words_of
from ..text.sentences import as_sentence, as_target

MAX_TOLD_EVENTS = 12
# A sentence is worded so that it repeats no run of this many words, if it can be.
PHRASE_WORDS = 4
_LINKS = ("Then", "Next,", "After that,", "Later,", "Afterwards,", "Further on,")
_OWN_LINK = re.compile(r"^(?:and then|and|then|next|first|finally|later|after that),? (?=(?:an?|the|he|she|they) )")
_SUBJECT = re.compile(
    rf"(?:an?|the) (?:(?:young|old|little) )?({any_of(INDIVIDUALS)})(?= (?:is|in|wearing|with|\w+s)\b)"
)
_PROGRESSIVE = re.compile(
    r"((?:an?|two|three|some|several|people)\b(?:(?! and | while | who | that ).)*?) (is|are) (\w+ing\b.*)"
)
_PRONOUNS = dict.fromkeys(MALE, "he") | dict.fromkeys(FEMALE, "she")


def write_paragraph(overall: str, events: Sequence[Cue], same_scene: Sequence[bool] = ()) -> str:
    """Join captions into prose that adds no fact and varies its wording. Only an event with nothing new is left out.

    Args:
        overall: The caption of the whole video.
        events: In order. Of more than `MAX_TOLD_EVENTS`, the longest of each stretch is told.
        same_scene: For each event but the first, whether it shows the scene of the one before.
    """
    prose = _Prose()
    # A summary that only picks out one event is better said in that event's place.
    if not any(_covers(event.text, overall) for event in events):
        prose.add(overall)
    has_summary = bool(prose.sentences)
    told: list[int] = []
    for stretch in np.array_split(np.arange(len(events)), MAX_TOLD_EVENTS):
        for index in sorted(stretch.tolist(), key=lambda index: events[index].start - events[index].end):
            if index == 0:
                link = "At first," if has_summary and len(events) > 1 else ""
            elif index == len(events) - 1 and len(told) > 1:
                link = "Finally,"
            else:
                link = _LINKS[(len(told) - 1) % len(_LINKS)] if told else "Later," if has_summary else ""
            same_subject = bool(told and same_scene) and all(same_scene[told[-1] : index])
            if prose.add(events[index].text, link, same_subject):
                told.append(index)
                break
    return " ".join(prose.sentences)


class _Prose:
    """The sentences of a paragraph so far."""

    def __init__(self) -> None:
        self.sentences: list[str] = []
        self._clauses: list[str] = []  # as they were captioned

    def add(self, text: str, link: str = "", same_subject: bool = False) -> bool:
        """Append what is new in `text`, and say whether anything was."""
        count = len(self.sentences)
        for sentence in split_sentences(without_repeats(text)):
            clause = _OWN_LINK.sub("", as_target(sentence))
            if any(_covers(earlier, clause) for earlier in self._clauses):
                continue
            said, previous = _phrases(" ".join(self.sentences)), "".join(self._clauses[-1:])
            wordings = _wordings(without_known_details(clause, previous), previous if same_subject else "")
            options = [as_sentence(f"{link} {wording}") for wording in wordings]
            self.sentences.append(
                next((option for option in options if said.isdisjoint(_phrases(option))), options[0])
            )
            self._clauses.append(clause)
            link = ""
        return len(self.sentences) > count


def _wordings(clause: str, previous: str) -> Iterator[str]:
    """Ways to say `clause`, best first. `previous` is the clause before, if it is about the same scene."""
    subject, earlier = _SUBJECT.match(clause), _SUBJECT.match(previous)
    rest = clause[subject.end() :] if subject else ""
    has_detail = rest.startswith((" in ", " wearing ", " with "))
    if subject and earlier and subject[1] == earlier[1]:
        yield (f"the {subject[1]}" if has_detail else _PRONOUNS.get(subject[1], f"the {subject[1]}")) + rest
    yield clause
    if (parts := _PROGRESSIVE.fullmatch(clause)) and not re.search(r" (?:is|are) ", parts[3]):
        yield f"there {parts[2]} {parts[1]} {parts[3]}"
        yield f"we see {parts[1]} {parts[3]}"
        yield f"{parts[1]} can be seen {parts[3]}"


def _covers(text: str, other: str) -> bool:
    """Whether `text` opens with all the words of `other`, apart from details and single words such as adjectives.

    A longer gap may hide another subject: "a man talks to a woman holding a dog" does not say that he holds one.
    """
    pattern = "".join(rf"(?:\w+ )?{word} " for word in gist(other))
    return any(re.match(pattern, " ".join([*gist(form), ""])) for form in (text, without_details(text)))


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = words_of(text)
    return set(zip(*(words[offset:] for offset in range(PHRASE_WORDS)), strict=False))
