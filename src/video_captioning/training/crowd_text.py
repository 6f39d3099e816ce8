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
_COARSE = re.compile(
    r"\b(?:\w*fuck\w*|(?:bull)?shit+(?:s|y|ing)?|bitch\w*|cunts?|ass(?:es|holes?)?|bastards?|dicks?|cocks?|pussy"
    r"|tits|boobs?|sluts?|slutty|whores?|porn\w*|sexy|damn\w*|crap\w*|piss\w*|nigg\w+|negro\w*|fag(?:got)?s?|dykes?"
    r"|trann(?:y|ies)|retard\w*|midgets?|chinks?|gyps(?:y|ies)|orientals?|idiots?)\b",
    re.IGNORECASE,
)


def repair(caption: str) -> str:
    """Restore apostrophes, names and a few common misspellings: "a rubik s cube" becomes "a Rubik's cube"."""
    caption = " ".join(caption.replace('"', " ").split()).replace(" ,", ",")
    caption = _SPLIT_CONTRACTION.sub(lambda match: "'".join(filter(None, match.groups())), caption)
    caption = re.sub(r"\bt shirt", "t-shirt", caption).replace("new york", "New York")
    return re.sub(r"\w+", lambda match: _SPELLINGS.get(match[0], match[0]), caption)


def is_coarse(caption: str) -> bool:
    """Whether a caption has an obscenity or a slur."""
    return _COARSE.search(caption) is not None
