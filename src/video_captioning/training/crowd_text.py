"""Repairs for crowd-written captions, which public data sets hand out in lower case and without apostrophes."""

import re
from importlib.resources import files

_SPELLINGS = {name.lower(): name for name in files(__package__).joinpath("names.txt").read_text("utf-8").split()}
_SPELLINGS |= {
    "rubiks": "Rubik's",
    "rubix": "Rubik's",
    "childrens": "children's",
    "womens": "women's",
    "womans": "woman's",
    "tshirt": "t-shirt",
    "eachother": "each other",
    "infront": "in front",
    "kichen": "kitchen",
    "vedio": "video",
    "potatos": "potatoes",
    "potatoe": "potato",
    "tomatos": "tomatoes",
    "tomatoe": "tomato",
    "discusing": "discussing",
    "explaning": "explaining",
    "ingrediants": "ingredients",
    "diffrent": "different",
    "preforms": "performs",
    "preforming": "performing",
}
_SPLIT_CONTRACTION = re.compile(
    r"\b(?:(?!(?:a|an|the|u|model)\b)(\w+) '?(s)"
    r"|((?:do|does|did|is|are|was|were|has|have|could|would|should)n|can|won) '?(t)(?![ -]shirt)"
    r"|(i|you|we|they|he|she) '?(m|re|ve|ll))(?![\w-])"
)


def repair(caption: str) -> str:
    """Restore apostrophes, names and a few common misspellings: "a rubik s cube" becomes "a Rubik's cube"."""
    caption = " ".join(caption.replace('"', " ").split()).replace(" ,", ",")
    caption = _SPLIT_CONTRACTION.sub(lambda match: "'".join(filter(None, match.groups())), caption)
    caption = re.sub(r"\bt shirt", "t-shirt", caption).replace("new york", "New York")
    return re.sub(r"\w+", lambda match: _SPELLINGS.get(match[0], match[0]), caption)
