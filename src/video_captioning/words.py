"""The content words of a caption."""

import re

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


def content_words(caption: str) -> list[str]:
    """Each content word once, in order."""
    words = re.findall(r"[^\W\d_]{2,}", as_target(caption))
    return [word for word in dict.fromkeys(words) if word.lower() not in STOP_WORDS]
