"""The tokens that the COCO caption tools score: Penn Treebank, lower-cased, without punctuation."""

import re
from collections import Counter
from collections.abc import Sequence

_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2026", "''\"\"   ")
_FUSED_WORD = re.compile(r"\b(can(?=not\b)|(?:gon|wan)(?=na\b)|got(?=ta\b)|(?:lem|gim)(?=me\b))", re.IGNORECASE)
_TOKEN = re.compile(
    r"""
      (?:'(?:s|m|d|re|ve|ll|em|til|[2-9]0s)|n't)\b | 'n'         # clitics and clipped words
    | [a-z]+?(?=n't\b)                                           # the "ca" of "can't"
    | (?:(?:[a-z]\.){2,} | (?:mrs?|ms|dr|st|jr|sr|vs|etc|inc|mt)\.)(?!\w)
    | [a-z]\.(?=\s|$)(?!\s+(?-i:A|An|He|It|She|The|Then|They)\s) # an initial, unless a sentence ends there
    | (?-i:[A-Z]+(?:&[A-Z]+)+) | ma'am\b | [@\#][a-z]\w*
    | \d+(?:[.,:]\d+)+(?:-\w+)*
    | (?:[dlo]'(?=\w\w))?\w+(?:(?:[-/@]|[.!?](?=[a-z]))\w+)*
    | [?!]{2,}                                                   # only single marks are dropped
    | [^\w\s'"`.,:;?!\-\U00010000-\U0010ffff]                    # symbols, but not emoji
    """,
    re.VERBOSE | re.IGNORECASE,
)
# The official code means to drop brackets, but compares in the wrong letter case, so they are scored as words.
_SYMBOL_NAMES = {
    "(": "-lrb-",
    ")": "-rrb-",
    "[": "-lsb-",
    "]": "-rsb-",
    "{": "-lcb-",
    "}": "-rcb-",
    "£": "#",
    "€": "$",
}


def tokenize(caption: str) -> list[str]:
    """Split a caption as pycocoevalcap's `PTBTokenizer` does, without Java."""
    text = _FUSED_WORD.sub(r"\1 ", caption.translate(_PLAIN_PUNCTUATION))
    if text.isascii() and text.replace(" ", "").isalpha():  # most training captions, which need no pattern
        return text.lower().split()
    return [_SYMBOL_NAMES.get(token, token.lower()) for token in _TOKEN.findall(text)]


def count_ngrams(words: Sequence[str], order: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(words[start : start + order]) for start in range(len(words) - order + 1))
