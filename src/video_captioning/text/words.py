"""The content words of a caption, and the words that it should not have."""

import re

from .people import INDIVIDUALS, any_of, with_plurals
from .sentences import as_target

STOP_WORDS = frozenset(
    """
    about after again also an and another any are around as at be been before being but by can clip did do does down
    each for from had has have he her hers here him his how if in into is it its many more no not of off on one onto
    or other our out over seen several she show showing shown shows so some someone something than that the their
    them then there these they this those through to up very video was we were what when where which while who will
    with you your
    """.split()  # noqa: SIM905
)
_COARSE = re.compile(
    r"\b(?:\w*fuck\w*|(?:bull)?shit+(?:s|y|ing)?|bitch\w*|cunts?|ass(?:es|holes?)?|bastards?|dicks?|cocks?|pussy"
    r"|tits|boobs?|sluts?|slutty|whores?|porn\w*|sexy|damn\w*|crap\w*|piss\w*|nigg\w+|negro\w*|fag(?:got)?s?|dykes?"
    r"|trann(?:y|ies)|retard\w*|midgets?|chinks?|gyps(?:y|ies)|orientals?|idiots?)\b",
    re.IGNORECASE,
)
_RACE_OR_NATIONALITY = re.compile(
    r"\b(?:african(?:[ -]american)?|american|arab(?:ic)?|asian|black|caucasian|chinese|hispanic|indian|japanese|korean"
    r"|mexican|white) (?:(?:elderly|little|news|old|older|young) )?"
    rf"{any_of(with_plurals(INDIVIDUALS - {'king', 'queen'} | {'people', 'couple', 'family'}))}\b",  # not chess pieces
    re.IGNORECASE,
)


def content_words(caption: str) -> list[str]:
    """Each content word once, in order."""
    words = re.findall(r"[^\W\d_]{2,}", as_target(caption))
    return [word for word in dict.fromkeys(words) if word.lower() not in STOP_WORDS]


def is_coarse(caption: str) -> bool:
    """Whether a caption has an obscenity or a slur."""
    return _COARSE.search(caption) is not None


def names_race_or_nationality(caption: str) -> bool:
    """Whether a caption gives a person's race or nationality, which no picture shows."""
    return _RACE_OR_NATIONALITY.search(caption) is not None
