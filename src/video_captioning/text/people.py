"""The words for people. Each is in the singular, and `with_plurals` adds the rest."""

from collections.abc import Iterable

MALE = frozenset(
    """
    man boy guy gentleman male dude father dad son husband brother boyfriend groom king prince actor businessman
    policeman
    """.split()  # noqa: SIM905
)
FEMALE = frozenset(
    """
    woman girl lady female mother mom daughter wife sister girlfriend bride queen princess actress businesswoman
    policewoman
    """.split()  # noqa: SIM905
)
UNGENDERED = frozenset(
    """
    person child kid baby toddler teenager adult player chef singer dancer worker student teacher reporter anchor host
    athlete
    """.split()  # noqa: SIM905
)
INDIVIDUALS = MALE | FEMALE | UNGENDERED
GROUPS = frozenset({"people", "couple", "family", "crowd", "audience", "band", "team"})
PEOPLE = INDIVIDUALS | GROUPS | {"someone"}
# These also describe the noun after them, as in "a baby goat".
ALSO_ADJECTIVES = frozenset({"male", "female", "baby", "adult", "mother", "king", "queen"})

_IRREGULAR_PLURALS = {"child": "children", "wife": "wives", "lady": "ladies", "baby": "babies", "family": "families"}


def with_plurals(words: Iterable[str]) -> frozenset[str]:
    """The words and the plural of each."""
    return frozenset(form for word in words for form in (word, _plural(word)))


def any_of(words: Iterable[str]) -> str:
    """A regular expression that matches any of the words."""
    return f"(?:{'|'.join(sorted(words))})"


def _plural(word: str) -> str:
    if word.endswith("man"):
        return f"{word[:-2]}en"
    return _IRREGULAR_PLURALS.get(word, f"{word}es" if word.endswith("s") else f"{word}s")
