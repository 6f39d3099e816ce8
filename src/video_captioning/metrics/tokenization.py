"""The tokens that the COCO caption tools score: Penn Treebank, lower-cased, without punctuation."""

import re

# The official code means to drop brackets, but compares in the wrong letter case, so they are scored as words.
_SYMBOL_NAMES = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_CLITIC = r"(?:'(?:s|m|d|re|ve|ll)|n't)\b"
_TOKEN = re.compile(
    rf"""
      {_CLITIC}
    | [a-z]+?(?=n't\b)
    | (?:[a-z]\.){{2,}}(?!\w)
    | (?:mr|mrs|ms|dr|st|jr|sr|vs|etc|inc|mt)\.(?!\w)
    | \d+(?:[.,:]\d+)+(?:-\w+)*
    | (?:[dlo]'(?=\w\w))?\w+(?:(?:[-/]|[.!?](?=[a-z]))\w+)*
    | [^\w\s'"`.,:;?!-]
    """,
    re.VERBOSE,
)
_FUSED_WORD = re.compile(r"\b(can(?=not\b)|(?:gon|wan)(?=na\b)|got(?=ta\b)|(?:lem|gim)(?=me\b))")


def tokenize(caption: str) -> list[str]:
    """Split a caption as pycocoevalcap's `PTBTokenizer` does, without Java."""
    text = _FUSED_WORD.sub(r"\1 ", caption.lower())
    return [_SYMBOL_NAMES.get(token, token) for token in _TOKEN.findall(text)]
