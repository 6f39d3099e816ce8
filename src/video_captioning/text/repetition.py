"""Find and remove what an English caption says twice. Words are only ever taken out, or turned into "another"."""

import re
from itertools import takewhile

from .sentences import as_sentence, has_loose_end

PERSON = "man|woman|person|boy|girl|guy|lady|child|kid|baby|chef|player"
_PREPOSITIONS = "in|on|at|to|with|into|onto|for|from|about|of|by|over|through|inside|outside|near|behind"
_CLOTHES = "shirt|t-shirt|suit|dress|jacket|coat|top|hat|cap|tie|sweater|uniform|jersey|apron|glasses|hair"
_JOINTS = "and then|and|then|while"
_JOINT = re.compile(rf"(,? (?:{_JOINTS}) |, )")
# What someone wears, or where something happens: a sentence stands without it.
_DETAIL = (
    rf" (?:in|wearing|with)(?: (?!(?:{_PREPOSITIONS}|is|are)\b)[\w-]+){{0,5}}? (?:{_CLOTHES})\b(?! and )"
    rf"| (?:in front of|in|on|inside)(?: (?!(?:{_PREPOSITIONS}|{_JOINTS}|is|are)\b)[\w-]+){{1,4}}"
    r"(?=$| (?:is|are|while) )"
)
_NEEDS_A_PLACE = re.compile(r"\b(?:put|plac|lay|set|turn|switch|get)")
_SAID_TWICE_ON_PURPOSE = re.compile("again|over|more|on|a?round|(?:fast|slow|high|low|clos|bigg|small|loud)er")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DMS][rst]\.)(?<!\bMrs\.)\s+(?=[A-Z])")
_FILLERS = frozenset(("a", "an", "the", "is", "are", "there"))


def split_sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(" ".join(text.split())) if words_of(sentence)]


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def gist(text: str) -> tuple[str, ...]:
    """A form in which "A man is slicing the bread." equals "a man slices bread"."""
    words = ("in" if word in ("on", "at") else word for word in words_of(text) if word not in _FILLERS)
    stems = (re.sub(r"(?<=\w\w)(?:ing|es|s|e)$", "", word) for word in words)
    return tuple(re.sub(r"([^\W\d])\1$", r"\1", stem) for stem in stems)


def without_repeats(text: str) -> str:
    """`text` with each sentence, clause and detail said once. Text that repeats nothing comes back as it is."""
    sentences = split_sentences(text)
    kept: dict[tuple[str, ...], str] = {}
    for sentence in sentences:
        bare = sentence.rstrip(".")
        tidied = _tidy(bare)
        kept.setdefault(gist(tidied), sentence if tidied == bare else as_sentence(tidied))
    return text if list(kept.values()) == sentences else " ".join(kept.values())


def without_known_details(clause: str, known: str = "") -> str:
    """Drop the clothes and places that `known`, or the start of `clause`, has already named."""

    def keep_if_new(detail: re.Match[str]) -> str:
        before = clause[: detail.start()]
        needed = has_loose_end(before) or _NEEDS_A_PLACE.search(before)
        return "" if _contains(f"{known} {before}", detail[0]) and not needed else detail[0]

    return re.sub(_DETAIL, keep_if_new, clause)


def _tidy(sentence: str) -> str:
    count = 1
    while count:  # "in a bowl in a bowl"
        sentence, count = re.subn(r"\b(\w+(?: \w+){1,11}?) \1\b", r"\1", sentence, flags=re.IGNORECASE)
    first, *rest = _JOINT.split(sentence)
    sentence = previous = first
    for joint, part in zip(rest[::2], rest[1::2], strict=True):
        # "a man" may be a second man, and "a black" the start of "a black and white cat".
        can_recur = _SAID_TWICE_ON_PURPOSE.fullmatch(part) or re.fullmatch(r"(?:an?|the) \S+", part)
        if can_recur or not _contains(sentence, part):
            sentence += joint + (_without_shared_start(part, previous) if joint == " and " else part)
            previous = part
    sentence = without_known_details(sentence)
    return re.sub(rf"\b(a ({PERSON})\b.*? )a \2\b", r"\1another \2", sentence, flags=re.IGNORECASE)


def _without_shared_start(part: str, previous: str) -> str:
    """After "add water to a bowl and", "add water to a pan" becomes "to a pan"."""
    pairs = zip(part.lower().split(), previous.lower().split(), strict=False)
    shared = "".join(f"{word} " for word, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    start = re.match(rf"\S+ (?:\S+ )+(?=(?:{_PREPOSITIONS}) )|\S+ (?:\S+ )+(?:is|are) ", shared)
    has_own_verb = start and re.search(r" (?:is|are) ", part[start.end() :])
    return part[start.end() :] if start and not has_own_verb else part


def _contains(text: str, phrase: str) -> bool:
    return f" {' '.join(words_of(phrase))} " in f" {' '.join(words_of(text))} "
