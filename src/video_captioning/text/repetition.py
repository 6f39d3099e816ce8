"""Finds and removes what an English caption says twice. Words are only ever taken out, or turned into "another".

What is said of two subjects is two facts, so where it is unclear whose words they are, they stay.
"""

import re
from functools import lru_cache
from itertools import takewhile

import snowballstemmer

from .people import ALSO_ADJECTIVES, INDIVIDUALS, PEOPLE, any_of, with_plurals
from .sentences import as_sentence, has_loose_end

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
_INFLECTION = re.compile(r"\w?i?ng|l?e?s?")  # what Snowball cuts from "cutting", "slicing", "installs" or "boxes"
_ARTICLE = re.compile(r"(?:an?|the) ", re.IGNORECASE)
_CONTINUOUS = re.compile(r"(?:(?:is|are) )?(?!\w*thing\b)\w+ing\b")
# A sentence that opens like this means something else each time that it is said.
_REFERS_BACK = re.compile(r"(?:he|she|it|they|his|her|its|their|then|next|later|finally|another)\b", re.IGNORECASE)
_NEW_SUBJECT = re.compile(rf"(?:\b(?:{_JOINTS}|as)|[,.]) (?=(?:an?|another|the|two|three|some) )")
_NOUN = re.compile(r"\b(?:an?|another|the|two|three|some) (\w+)")
_PERSON = re.compile(rf"\b{any_of(with_plurals(PEOPLE))}\b")
_SECOND_PERSON = re.compile(rf"\b(a ({any_of(INDIVIDUALS - ALSO_ADJECTIVES)})\b.*? )a \2\b", re.IGNORECASE)


def split_sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(" ".join(text.split())) if words_of(sentence)]


def words_of(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def gist(text: str) -> tuple[str, ...]:
    """A form in which "A man is slicing the bread." equals "a man slices bread"."""
    words = re.sub(r"\b(?:on|at) ", "in ", " ".join(words_of(text))).split()  # but to walk on is not to walk in
    return tuple(_stem(word) for word in words if word not in _FILLERS)


def without_repeats(text: str) -> str:
    """The text with each sentence, clause and detail said once. Text that repeats nothing comes back as it is."""
    sentences = split_sentences(text)
    kept: list[str] = []
    gists: list[tuple[str, ...]] = []
    for sentence in sentences:
        bare = sentence.rstrip(".")
        tidied = _tidy(bare)
        if gist(tidied) not in (gists[-1:] if _REFERS_BACK.match(tidied) else gists):
            kept.append(sentence if tidied == bare else as_sentence(tidied))
            gists.append(gist(tidied))
    return text if kept == sentences else " ".join(kept)


def without_known_details(clause: str, known: str = "") -> str:
    """The clause without the clothes and places that `known`, or its own start, has given for the same subject."""

    def keep_if_new(detail: re.Match[str]) -> str:
        before = clause[: detail.start()]
        if _is_needed(detail):
            return detail[0]
        said = f"{known}. {before}".lower()
        owners = {_owner(said[: match.start()]) for match in re.finditer(rf"{re.escape(detail[0].lower())}\b", said)}
        return "" if _owner(before.lower()) in owners else detail[0]

    return re.sub(_DETAIL, keep_if_new, clause)


def without_details(clause: str) -> str:
    """The clause without any clothes or places."""
    return re.sub(_DETAIL, "", clause)


@lru_cache(maxsize=2**14)
def _stem(word: str) -> str:
    """A form that a word's inflections share, and no other word: Snowball alone takes "animation" for "animal"."""
    stem: str = snowballstemmer.stemmer("english").stemWord(word)  # a stemmer has state, so threads cannot share one
    return stem if _INFLECTION.fullmatch(word[len(stem) :]) else re.sub(r"(?:ing|e?s|e)$", "", word)


def _owner(before: str) -> str:
    """Who or what a detail after this text is about: the last person in its clause, or else the last thing."""
    clause = without_details(_NEW_SUBJECT.split(before)[-1])
    return [clause, *(_PERSON.findall(clause) or _NOUN.findall(clause))][-1]


def without_each_detail(clause: str) -> list[str]:
    """The clause without one of the clothes and places that it names, for each that it can stand without."""
    return [
        clause[: detail.start()] + clause[detail.end() :]
        for detail in re.finditer(_DETAIL, clause)
        if not _is_needed(detail)
    ]


def _is_needed(detail: re.Match[str]) -> bool:
    before = detail.string[: detail.start()]
    return has_loose_end(before) or bool(_NEEDS_A_PLACE.search(before))


def _tidy(sentence: str) -> str:
    count = 1
    while count:  # "in a bowl in a bowl"
        sentence, count = re.subn(r"\b(\w+(?: \w+){1,11}?) \1\b", r"\1", sentence, flags=re.IGNORECASE)
    sentence, *rest = _JOINT.split(sentence)
    kept = [sentence]
    for number, (joint, part) in enumerate(zip(rest[::2], rest[1::2], strict=True), start=1):
        # After "then", only the step just before is a repeat: "jumps, then sits, then jumps".
        if not _repeats(part, kept[-1:] if "then" in joint else kept, is_last=2 * number == len(rest)):
            sentence += joint + (_without_shared_start(part, kept[-1]) if joint == " and " else part)
            kept.append(part)
    return _SECOND_PERSON.sub(r"\1another \2", without_known_details(sentence))


def _repeats(part: str, earlier: list[str], is_last: bool) -> bool:
    """Whether a part of a sentence, between two joints, only says again what the parts before say of its subject."""
    words = " ".join(words_of(part))
    # "a man" may be a second man, and "a black" the start of "a black and white cat".
    if _SAID_TWICE_ON_PURPOSE.fullmatch(part) or re.fullmatch(r"(?:an?|the) \S+", part):
        return False
    if _ARTICLE.match(part):  # The parts after a clause depend on its subject, so only the last may lose it.
        clauses = (" ".join(words_of(clause)) for clause in [earlier[-1], *earlier[:is_last]])
        has_verb = re.search(" (?:is|are) ", words)
        return any(clause == words or (has_verb and clause.startswith(f"{words} ")) for clause in clauses)
    for other in reversed(earlier):
        # In the middle of a part, the same word has another job: "holding a cooking pot and cooking".
        if re.search(rf"(?:^|\b(?:is|are) ){words}\b|\b{words}$", " ".join(words_of(other))):
            return True
        if " " in other and not (_CONTINUOUS.match(other) and _CONTINUOUS.match(part)):
            break  # this part may have brought a subject or a verb of its own
    return False


def _without_shared_start(part: str, previous: str) -> str:
    """The part without the start that it shares: after "add water to a bowl and", only "to a pan" is left."""
    pairs = zip(part.lower().split(), previous.lower().split(), strict=False)
    shared = "".join(f"{word} " for word, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    start = re.match(rf"\S+ (?:\S+ )+(?=(?:{_PREPOSITIONS}) )|\S+ (?:\S+ )+(?:is|are) ", shared)
    has_own_verb = start and re.search(r" (?:is|are) ", part[start.end() :])
    return part[start.end() :] if start and not has_own_verb else part
