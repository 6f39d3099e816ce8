"""Converts between written sentences and the form the decoder works in: no opening capital and no full stop."""

import re

_LINKING_WORDS = "a|an|the|and|or|but|of|in|on|at|to|with|for|from|by|into|as|while|that|is|are|his|her|their|its"
_LOOSE_END = re.compile(rf"(?:,? (?:{_LINKING_WORDS}))+$")
# The decoder picks "a" before it knows the noun. Before a linking word, "a" is the letter.
_ARTICLE_BEFORE_VOWEL = re.compile(rf"(?<!\S)a (?=[aeio])(?!eu|ewe|(?:one|once|{_LINKING_WORDS})\b)")


def as_target(caption: str) -> str:
    """The caption without its capital and full stop, so that typed sentences and bare captions teach the same."""
    words = caption.split()
    if words and words[0][1:] == words[0][1:].lower() and words[0].partition("'")[0] != "I":
        words[0] = words[0].lower()
    return " ".join(words).rstrip(". ")


def has_loose_end(text: str) -> bool:
    return _LOOSE_END.search(text) is not None


def as_sentence(text: str, cut_short: bool = False) -> str:
    """The text with a capital and a full stop. If it was cut short, it first loses a loose end such as "in the"."""
    text = _ARTICLE_BEFORE_VOWEL.sub("an ", " ".join(text.split()).strip(" ,;:-"))
    if cut_short:
        text = _LOOSE_END.sub("", text)
    if not text:
        return ""
    if text.split()[0].islower():  # "iPhone" keeps its own case
        text = text[0].upper() + text[1:]
    return text + ("" if text.rstrip("\"')").endswith((".", "!", "?")) else ".")
