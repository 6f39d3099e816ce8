"""Finds the noun phrases of a caption that name something one could point at, without a parser."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .lexicon import Word
from .people import PEOPLE
from .words import STOP_WORDS

DETERMINERS = frozenset(
    """
    a an the another other some several many few his her its their my your our this these those each both
    one two three four five six seven eight nine ten
    """.split()  # noqa: SIM905
)
# WordNet's first sense of these is a kind of person, as in "a monitor" of exams.
NOT_PEOPLE = frozenset(
    """
    badger bunny burger coaster cub diner domino dragon fry hood monitor monster peel prey puck screw shrimp skunk
    speaker stroller tiger trailer whale wheeler
    """.split()  # noqa: SIM905
)
# WordNet's commonest senses of these nouns are abstract, but in captions they are things.
ALSO_THINGS = PEOPLE | frozenset(
    """
    table stage leaf leave character clothe outfit scissor goggle biker police racket brush cream drink sign logo card
    cube fire wave court forest church yard subway swing ring money bubble spongebob hoodie chain branch dragon
    wetsuit tattoo rainbow firetruck trophy arrow jungle shadow crew choir orchestra painting intersection
    superhero origami
    """.split()  # noqa: SIM905
)
# And these are physical for WordNet, but name a part of the view or the recording itself.
NOT_THINGS = frozenset(
    """
    front top side middle center centre bottom edge corner back area place setting site space surface air midair
    weather heat home land structure segment base movie film video clip footage slide slideshow trailer art dance
    match product object material montage reaction anime
    """.split()  # noqa: SIM905
)
# "A group of people" is one phrase, about people.
AMOUNTS = frozenset(
    "group bunch couple pair crowd team herd flock lot number variety piece slice pile stack row set".split()  # noqa: SIM905
)
_WORD = re.compile(r"[^\W_]+|[,.;:!?]")
_FILMING_CAMERA = re.compile(r"\b(?:the|(?:at|to|into|for|facing|front of|on|off)(?: an?)?)\s+$", re.IGNORECASE)
_UNKNOWN = Word(0.0, 0.0, 0.0, "", "", "", 0.0)
_SOMEONE = Word(1.0, 0.0, 0.0, "person", "", "person", 1.0)


@dataclass(frozen=True)
class Phrase:
    """A run of words in a caption."""

    text: str  # exactly as in the caption
    start: int  # the index there of its first character
    words: tuple[str, ...]  # in lower case, with the head noun last
    lemma: str  # of the head noun
    is_person: bool = False


def is_thing(word: Word) -> bool:
    """Whether a word, used as a noun, names something that has a place in a picture."""
    return word.noun_lemma in ALSO_THINGS or (word.physical >= 0.5 and word.noun_lemma not in NOT_THINGS)


def is_person(word: Word) -> bool:
    is_listed = word.kind == "person" and word.noun >= 0.4 and word.noun_lemma not in NOT_PEOPLE
    return is_listed or word.noun_lemma in PEOPLE


def find_phrases(caption: str, vocabulary: Mapping[str, Word]) -> list[Phrase]:
    """Each run of determiners, modifiers and nouns that ends in a thing, in order."""
    matches = list(_WORD.finditer(caption))
    spellings = [match[0].lower() for match in matches]
    words = [_SOMEONE if spelling == "someone" else vocabulary.get(spelling, _UNKNOWN) for spelling in spellings]
    phrases, start, opening = [], 0, None
    while start < len(words):
        head = _find_head(spellings, words, start)
        if head is None:
            start, opening = start + 1, None
            continue
        opening = start if opening is None else opening
        start = head + 1
        if words[head].noun_lemma in AMOUNTS and spellings[start : start + 1] == ["of"]:
            start += 1
            continue
        is_filming = spellings[head] == "camera" and _FILMING_CAMERA.search(caption[: matches[head].start()])
        if is_thing(words[head]) and not is_filming:
            first, last = matches[opening].start(), matches[head].end()
            parts, noun = tuple(spellings[opening:start]), words[head]
            phrases.append(Phrase(caption[first:last], first, parts, noun.noun_lemma, is_person(noun)))
        opening = None
        if start < len(words) and _is_verb(spellings, words, start, subject=words[head]):
            start += 1
    return phrases


def other_words(caption: str, phrases: Sequence[Phrase]) -> list[Phrase]:
    """The content words outside `phrases`, such as verbs, each as a phrase of its own."""
    taken = {index for phrase in phrases for index in range(phrase.start, phrase.start + len(phrase.text))}
    return [
        Phrase(match[0], match.start(), (spelling,), spelling)
        for match in _WORD.finditer(caption)
        if (spelling := match[0].lower())[1:] and spelling not in STOP_WORDS and match.start() not in taken
    ]


def _find_head(spellings: list[str], words: list[Word], start: int) -> int | None:
    """The last noun of the phrase that begins at `start`, if one does."""
    first = start
    while first < len(words) and (spellings[first] in DETERMINERS or spellings[first].isdigit()):
        first += 1
    head = None
    for index in range(first, len(words)):
        word = words[index]
        if spellings[index] == "and" and index > first and head is None and words[index - 1].adjective >= 0.5:
            continue  # "a black and white dog"
        if not _is_content(spellings[index], word):
            break
        # Straight after an article or adjective, a verb's form only describes: "a frying pan".
        subject = None if head is None else words[head]
        if (subject or index == start) and _is_verb(spellings, words, index, subject):
            break
        # A word that is seldom a noun needs an article, and must end the phrase: "an orange", but "an orange cat".
        is_last = index + 1 == len(words) or not _is_content(spellings[index + 1], words[index + 1])
        if word.noun >= 0.4 or (word.noun >= 0.15 and head is None and first > start and is_last):
            head = index
        elif head is not None:
            break
    return head


def _is_content(spelling: str, word: Word) -> bool:
    if spelling in ("someone", "video"):  # stop words, but nouns
        return True
    return word.noun + word.verb + word.adjective >= 0.5 and spelling not in STOP_WORDS and spelling not in DETERMINERS


def _is_verb(spellings: list[str], words: list[Word], index: int, subject: Word | None) -> bool:
    """Whether a word is a verb here, as in "a man waves" but not "ocean waves". `subject` is the noun before it."""
    spelling, share = spellings[index], words[index].verb
    if not words[index].verb_lemma:
        return False
    if share >= 0.5 or (spelling.endswith("ing") and index > 0 and spellings[index - 1] in ("is", "are")):
        return True
    if subject is not None and subject.noun_lemma in PEOPLE:
        return True
    has_object = index + 1 < len(words) and spellings[index + 1] in DETERMINERS
    has_actor = subject is not None and subject.kind in ("person", "animal")
    return share >= 0.03 and (has_object or (has_actor and spelling.endswith(("s", "ing"))))
