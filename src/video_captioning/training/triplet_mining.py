"""Mines a text corpus for the lexicon: word classes, triplet counts and similar verbs."""

import dataclasses
import gzip
import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path
from typing import Any

from ..annotations.files import json_values
from ..generation.triplets import Triplet
from ..metrics.wordnet import NOUN, VERB, wu_palmer
from ..text.files import TextFileError, read_text
from ..text.lexicon import Lexicon, Word
from ..text.words import is_coarse
from .triplet_parsing import NOUN_TAGS, find_triplet, lemma_of

MIN_WORD_COUNT = 3
# Rarer verbs give the language model too little to judge them by.
MIN_SIMILAR_VERB_COUNT = 20
MIN_SIMILARITY = 0.5
# Over all their senses, most common verbs are similar to one another.
VERB_SENSES = 2

# How often a spelling has each part of speech and lemma.
Uses = Counter[tuple[str, str]]


def sample_corpus(path: Path, shares: Mapping[str, float], other_share: float) -> list[dict[str, Any]]:
    """A seeded sample of a JSON Lines file's rows, with a share for each `source`. Coarse sentences are left out."""
    generator, rows = random.Random(0), []
    for number, row in enumerate(json_values(path, read_text(path)), start=1):
        if not isinstance(row, dict) or not isinstance(row.get("text"), str):
            raise TextFileError(path, f"record {number} must be a JSON object with a string named text")
        if generator.random() < shares.get(str(row.get("source")), other_share) and not is_coarse(row["text"]):
            rows.append(row)
    if not rows:
        raise TextFileError(path, "the sample holds no sentences")
    return rows


def mine(documents: Iterable[Any], wordnet: Any) -> tuple[Lexicon, list[Triplet | None]]:
    """The lexicon of some parsed sentences, and the triplet of each."""
    uses: dict[str, Uses] = defaultdict(Counter)
    triplets = []
    for document in documents:
        triplets.append(find_triplet(document))
        for token in document:
            if token.is_alpha:
                uses[token.lower_]["NOUN" if token.pos_ in NOUN_TAGS else token.pos_, lemma_of(token)] += 1
    words = {word: _describe(counts, wordnet) for word, counts in uses.items() if counts.total() >= MIN_WORD_COUNT}
    found = [triplet for triplet in triplets if triplet]
    verbs = [verb for verb, count in Counter(t.verb for t in found).items() if count >= MIN_SIMILAR_VERB_COUNT]
    return Lexicon(words, count_triplets(found), similar_verbs(verbs, wordnet)), triplets


def count_triplets(triplets: Iterable[Triplet]) -> dict[str, dict[str, dict[str, int]]]:
    counts: dict[str, dict[str, dict[str, int]]] = {}
    for triplet, count in Counter(triplets).items():
        counts.setdefault(triplet.verb, {}).setdefault(triplet.subject, {})[triplet.object] = count
    return counts


def similar_verbs(verbs: Iterable[str], wordnet: Any) -> dict[str, dict[str, float]]:
    """For each verb, the others whose Wu-Palmer similarity to it is above `MIN_SIMILARITY`."""
    roots = {
        verb: {root for sense in wordnet.synsets(verb, VERB)[:VERB_SENSES] for root in sense.root_hypernyms()}
        for verb in verbs
    }
    similar: dict[str, dict[str, float]] = defaultdict(dict)
    for first, second in combinations(sorted(roots), 2):
        if roots[first] & roots[second]:  # verbs of different trees reach one half at most
            similarity = round(wu_palmer(wordnet, first, second, VERB, VERB_SENSES), 2)
            if similarity > MIN_SIMILARITY:
                similar[first][second] = similar[second][first] = similarity
    return dict(similar)


def _describe(uses: Uses, wordnet: Any) -> Word:
    def share(tag: str) -> float:
        return round(sum(count for (other, _), count in uses.items() if other == tag) / uses.total(), 2)

    def lemma(tag: str) -> str:
        return next((lemma for (other, lemma), _ in uses.most_common() if other == tag), "")

    senses = _noun_senses(lemma("NOUN"), wordnet)
    kind = senses.most_common(1)[0][0].lexname().removeprefix("noun.") if senses else ""
    physical = sum(count for sense, count in senses.items() if _is_physical(sense)) / max(senses.total(), 1)
    return Word(share("NOUN"), share("VERB"), share("ADJ"), lemma("NOUN"), lemma("VERB"), kind, round(physical, 2))


def _noun_senses(noun: str, wordnet: Any) -> Counter[Any]:
    """Each sense, with one more than its count in WordNet's tagged texts."""
    return Counter({lemma.synset(): lemma.count() + 1 for lemma in wordnet.lemmas(noun, NOUN)})


def _is_physical(sense: Any) -> bool:
    return any(ancestor.name() == "physical_entity.n.01" for path in sense.hypernym_paths() for ancestor in path)


def write_lexicon(lexicon: Lexicon, path: Path) -> None:
    """Write compact JSON with one sorted entry on each line, so that two tables can be compared."""
    words = {spelling: dataclasses.astuple(word) for spelling, word in lexicon.words.items()}
    sections = []
    for name, entries in (vars(lexicon) | {"words": words}).items():
        lines = (json.dumps({key: entries[key]}, separators=(",", ":"), sort_keys=True) for key in sorted(entries))
        sections.append(f'"{name}":{{\n' + ",\n".join(line[1:-1] for line in lines) + "\n}")
    path.write_text("{" + ",\n".join(sections) + "}\n", encoding="utf-8")


def write_corpus(rows: Iterable[dict[str, Any]], triplets: Iterable[Triplet | None], path: Path) -> None:
    """Write the rows that have a triplet, with it, as gzipped JSON Lines for training."""
    with gzip.open(path, "wt", encoding="utf-8") as file:
        for row, triplet in zip(rows, triplets, strict=True):
            if triplet:
                print(json.dumps(row | {"triplet": triplet}), file=file)
