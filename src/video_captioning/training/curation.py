"""Turning crowd captions into sentences that a person would publish, and leaving out those that cannot be."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files

import torch

from ..text.lexicon import Word, load_lexicon
from ..text.phrases import AMOUNTS, is_person
from ..text.sentences import as_target, has_loose_end
from ..text.words import STOP_WORDS, content_words, names_race_or_nationality
from .embedding import Embedder
from .examples import CenteredFeatures
from .groups import Group

MIN_WORDS, MAX_WORDS = 9, 17
MIN_VERB_SHARE = 0.6
# Of the full sentences of a source with pictures, this share with the best fit counts as confirmed.
CONFIRMED_SHARE = 0.7

# Each line is what to call some people, and then their names.
_PEOPLE = {
    name: line.partition(":")[0]
    for line in files(__package__).joinpath("people.txt").read_text("utf-8").splitlines()
    for name in line.partition(":")[2].split()
}
_NAME = rf"(?:{'|'.join(_PEOPLE)})\b"
# A word after a known name is a surname, unless it looks like a verb or a linking word.
_SURNAME = rf"(?: (?:{_NAME}|(?!(?:{'|'.join(sorted(STOP_WORDS))}|a|duck)\b)[a-z]+(?<!s)(?<!ing)(?<!ed)\b))"
_PERSON_NAME = re.compile(
    rf"\b(?:(?:actor|actress|chef|dr|mr|president|senator|singer) )?(?P<name>{_NAME})(?! duck){_SURNAME}{{0,2}}", re.I
)
_BEFORE_A_PERSON = re.compile(r"(?:^|\b(?:about|by|interviewing|interviews|of|to|with) )$", re.I)
# What only the sound, an earlier sentence or the writer's opinion could tell.
_UNSEEN = re.compile(
    r"\b(?:about|narrat\w+|explain\w*|describ\w+|discuss\w*|comment\w+|review\w*|tell\w*|says?|saying|voice\w*|music"
    r"|songs?|how|clip|video(?! game)|scene|picture of|photo of|image|view|shown|seen|background|beautiful\w*|nice\w*"
    r"|cute|pretty|very|then|again|continues?|begins?|there|he|she|they|it|is that|who is|that is)\b"
)
_OPENINGS = {"a": "is", "an": "is", "one": "is", "someone": "is"} | dict.fromkeys(
    ("two", "three", "four", "several", "many", "people", "children", "men", "women"), "are"
)
_SEVERAL = ("bunch", "couple", "group", "lot", "number")
_LINKS = frozenset({"at", "behind", "by", "from", "in", "near", "of", "on", "under", "wearing", "with"})
_BEFORE_NO_VERB = _LINKS | {
    "a",
    "an",
    "the",
    "and",
    "his",
    "her",
    "their",
    "while",
    "to",
    "for",
    "some",
    *_OPENINGS,
} - {*("people", "children", "men", "women", "someone")}


def without_names(caption: str) -> str | None:
    """The caption with "a man" or "a woman" for a real person's name, or None if that would not be a sentence."""
    names = list(_PERSON_NAME.finditer(caption))
    if len(names) > 1 or not all(_BEFORE_A_PERSON.search(caption[: name.start()]) for name in names):
        return None
    return _PERSON_NAME.sub(lambda name: _PEOPLE[name["name"].lower()], caption)


def as_full_sentence(caption: str, lexicon: Mapping[str, Word]) -> str | None:
    """The caption as one sentence about what is seen, with any missing "is" added, or None if it is no such thing."""
    text = as_target(caption)
    words = text.lower().split()
    content = [word.lower() for word in content_words(text)]
    if (
        not (MIN_WORDS - 1 <= len(words) <= MAX_WORDS and words[0] in _OPENINGS)
        or re.search(r"[^A-Za-z' -]", text)
        or _UNSEEN.search(text.lower())
        or names_race_or_nationality(text)
        or has_loose_end(text)
        or any(word not in lexicon or words.count(word) > 1 for word in content)  # typing errors, and repeats
    ):
        return None
    place = next((place for place in range(1, len(words) - 1) if _is_verb(words, place, lexicon)), None)
    if place is None:
        return None
    verb, is_participle = words[place], words[place].endswith("ing")
    subject = words[: next((index for index, word in enumerate(words[:place]) if word in _LINKS), place)]
    is_several = subject[-1] in _SEVERAL and words[len(subject)] == "of"
    auxiliary = "are" if is_several or _joins_two(subject, lexicon) else _OPENINGS[words[0]]
    if not is_participle:
        agrees = verb == auxiliary if verb in ("is", "are") else verb.endswith("s") == (auxiliary == "is")
        return text if agrees and len(words) >= MIN_WORDS else None
    # In "a table with a cat sitting on it", the participle is not the subject's.
    head = lexicon.get(subject[-1])
    is_own = len(subject) == place or subject[-1] in AMOUNTS or (head is not None and is_person(head))
    if not is_own or {"is", "are"} & set(words) or any(_is_finite(word, lexicon) for word in words[place:]):
        return None
    return " ".join([*text.split()[:place], auxiliary, *text.split()[place:]])


def _is_verb(words: Sequence[str], place: int, lexicon: Mapping[str, Word]) -> bool:
    word, entry = words[place], lexicon.get(words[place])
    if word in ("is", "are"):
        return True
    if entry is None or entry.verb < MIN_VERB_SHARE or words[place - 1] in _BEFORE_NO_VERB or word == "wearing":
        return False
    return word.endswith(("ing", "s")) or word == entry.verb_lemma


def _is_finite(word: str, lexicon: Mapping[str, Word]) -> bool:
    return word.endswith("s") and word in lexicon and lexicon[word].verb >= MIN_VERB_SHARE


def _joins_two(subject: Sequence[str], lexicon: Mapping[str, Word]) -> bool:
    """Whether it is "a man and a dog", and not "a black and white dog"."""
    before = lexicon.get(subject[subject.index("and") - 1]) if "and" in subject else None
    return before is not None and before.noun > before.adjective


def curate(groups: Sequence[Group], style: str, embedder: Embedder) -> list[Group]:
    """The groups without people's names and, for the detailed style, with only the sentences that suit it."""
    lexicon = load_lexicon(embedder.model).words

    def rewrite(caption: str) -> str | None:
        nameless = without_names(caption)
        return as_full_sentence(nameless, lexicon) if nameless and style == "detailed" else nameless

    groups = list(_with_captions(groups, [list(map(rewrite, group.captions)) for group in groups]))
    if style != "detailed" or not groups or not groups[0].video_key:
        return groups
    fits = _fits(groups, embedder)
    least = torch.cat(fits).quantile(1 - CONFIRMED_SHARE)
    confirmed = [
        [caption if fit >= least else None for caption, fit in zip(group.captions, own, strict=True)]
        for group, own in zip(groups, fits, strict=True)
    ]
    return list(_with_captions(groups, confirmed))


def _fits(groups: Sequence[Group], embedder: Embedder) -> list[torch.Tensor]:
    """For each group, the cosine of each of its captions to its video."""
    features = CenteredFeatures(embedder.cache, embedder.model)
    keys = iter(embedder.embed_sentences([caption for group in groups for caption in group.captions]))
    return [
        torch.cat([features.stand_in([next(keys)]) for _ in group.captions]) @ features.pooled(group.video_key or b"")
        for group in groups
    ]


def _with_captions(groups: Sequence[Group], captions: Sequence[Sequence[str | None]]) -> Iterator[Group]:
    """Each group with new captions in place of its own, less those that are None. An emptied group is left out."""
    for group, own in zip(groups, captions, strict=True):
        if kept := [position for position, caption in enumerate(own) if caption]:
            yield replace(
                group,
                captions=[caption for caption in own if caption],
                sentence_keys=group.sentence_keys and [group.sentence_keys[position] for position in kept],
                triplets=group.triplets and [group.triplets[position] for position in kept],
            )
