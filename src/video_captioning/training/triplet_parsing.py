"""Finds the subject, verb and object of a caption in spaCy's dependency parse."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..generation.triplets import Triplet
from ..text.sentences import as_sentence
from .crowd_text import repair

PARSER = "en_core_web_sm"
NOUN_TAGS = ("NOUN", "PROPN")
PRONOUNS = {"someone": "person", "somebody": "person", "he": "man", "she": "woman", "they": "people"}
# In "a group of men" and "on top of a car", the word after "of" is what the sentence is about.
CONTAINERS = frozenset(
    """
    bunch chunk clip couple footage front group image kind lot number pair photo picture piece scene series set slice
    sort top type variety video view
    """.split()  # noqa: SIM905
)
# In "tries to open", the second verb is the action.
LEADING_VERBS = frozenset({"appear", "attempt", "begin", "continue", "go", "keep", "see", "seem", "start", "try"})
# spaCy's suffix rules prefer these rare verbs for "singing", "swinging" and the like.
MISTAKEN_LEMMAS = {"singe": "sing", "swinge": "swing", "instal": "install"}


def parse(captions: Iterable[str]) -> Iterator[Any]:
    """A spaCy document for each caption. The parser learnt from edited text, so each is first made a sentence."""
    try:
        import spacy

        parser = spacy.load(PARSER, exclude=["ner", "senter"])
    except (ImportError, OSError) as error:
        raise ImportError(
            f"Parsing needs spaCy: run pip install spacy && python -m spacy download {PARSER}"
        ) from error
    return parser.pipe((as_sentence(repair(caption)) for caption in captions), batch_size=256)


def lemma_of(token: Any) -> str:
    lemma = token.lemma_.lower()
    return MISTAKEN_LEMMAS.get(lemma, lemma)


def find_triplet(document: Any) -> Triplet | None:
    """The lemmas of the first clause that has a subject and a verb other than "be"."""
    for token in document:
        if token.pos_ == "VERB" and token.lemma_ != "be" and (subject := _subject(token)):
            verb = _action(token)
            agent = _noun(_child(_child(verb, "agent"), "pobj"))
            if verb.lemma_.isalpha():
                lemma = lemma_of(verb)
                return Triplet(agent, lemma, subject) if agent else Triplet(subject, lemma, _object(verb))
    return None


def _child(token: Any, *relations: str) -> Any:
    return None if token is None else next((child for child in token.children if child.dep_ in relations), None)


def _subject(verb: Any) -> str:
    if (subject := _child(verb, "nsubj", "nsubjpass")) is not None:
        return "" if verb.dep_ == "relcl" else _noun(subject)
    if verb.dep_ == "acl" and verb.tag_ == "VBG" and not _has_own_verb(verb.head):  # "a man riding a horse"
        return _noun(_wearer(verb.head))
    return ""


def _wearer(noun: Any) -> Any:
    """The noun that acts. In "a woman in a coat talking", the parser ties the talking to the coat."""
    preposition = noun.head
    if noun.dep_ == "pobj" and preposition.lower_ in ("in", "on", "with") and preposition.head.pos_ in NOUN_TAGS:
        return _wearer(preposition.head)
    return noun


def _has_own_verb(noun: Any) -> bool:
    """Whether the noun is part of a subject, as in "a man wearing a hat rides a horse"."""
    return any(token.dep_ in ("nsubj", "nsubjpass") and token.head.pos_ == "VERB" for token in (noun, *noun.ancestors))


def _action(verb: Any) -> Any:
    following = _child(verb, "xcomp")
    return following if verb.lemma_ in LEADING_VERBS and following is not None and following.pos_ == "VERB" else verb


def _object(verb: Any) -> str:
    """The direct object or, failing that, the object of the first preposition that has one."""
    links = [child for child in verb.rights if child.dep_ in ("prep", "dative", "advmod")]
    # "Next to" and "out of" hold their object one level further down.
    prepositional = [_child(link, "pobj") or _child(_child(link, "prep"), "pobj") for link in links]
    return next(filter(None, map(_noun, [_child(verb, "dobj"), *prepositional])), "")


def _noun(token: Any) -> str:
    if token is None:
        return ""
    if lemma_of(token) in CONTAINERS:
        content = next((_child(child, "pobj") for child in token.rights if child.lower_ == "of"), None)
        if noun := _noun(content):
            return noun
    if token.lower_ in PRONOUNS:
        return PRONOUNS[token.lower_]
    return lemma_of(token) if token.pos_ in NOUN_TAGS and token.lemma_.isalpha() else ""
