"""The lexicon: a table of what a parser and WordNet found in captions, so that inference needs neither."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from transformers.utils import cached_file

LEXICON_NAME = "lexicon.json"
PACKAGED_LEXICON = Path(__file__).with_name(LEXICON_NAME)


@dataclass(frozen=True)
class Word:
    """How captions use one spelling. The numbers are shares, from 0 to 1."""

    noun: float
    verb: float
    adjective: float
    noun_lemma: str  # "" if it is never a noun
    verb_lemma: str
    kind: str  # WordNet's class for the noun's commonest sense, such as "animal" or "artifact"
    physical: float  # the share of the noun's senses, by frequency, that are physical things


@dataclass(frozen=True, eq=False)
class Lexicon:
    """The table that training_scripts/mine_triplets.py writes."""

    words: dict[str, Word]  # by lower-case spelling
    triplets: dict[str, dict[str, dict[str, int]]]  # counts, by verb, subject and object
    similar_verbs: dict[str, dict[str, float]]  # Wu-Palmer similarities


def lexicon_path(model: Any) -> Path:
    """The package's table or, when this code came with a model, the one in that model's repository."""
    if PACKAGED_LEXICON.is_file():
        return PACKAGED_LEXICON
    # transformers copies only the .py files of remote code, into a folder named after the commit.
    commit = PACKAGED_LEXICON.parent.name
    return Path(cached_file(model.name_or_path, LEXICON_NAME, revision=commit, **model.hub_options))


def load_lexicon(model: Any) -> Lexicon:
    """The lexicon that goes with a captioning model."""
    return read_lexicon(lexicon_path(model))


@cache
def read_lexicon(path: Path) -> Lexicon:
    table = json.loads(path.read_text(encoding="utf-8"))
    words = {spelling: Word(*fields) for spelling, fields in table["words"].items()}
    return Lexicon(words, table["triplets"], table["similar_verbs"])
