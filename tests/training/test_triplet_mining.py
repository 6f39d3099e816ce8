import gzip
import json

import pytest

from video_captioning.generation.triplets import Triplet
from video_captioning.metrics.triplet_accuracy import commonest_parts, triplet_accuracy
from video_captioning.metrics.wordnet import DEBIAN_WORDNET, NOUN, open_wordnet, wu_palmer
from video_captioning.text.files import TextFileError
from video_captioning.text.lexicon import PACKAGED_LEXICON, read_lexicon
from video_captioning.training.triplet_mining import (
    count_triplets,
    mine,
    sample_corpus,
    similar_verbs,
    write_corpus,
    write_lexicon,
)
from video_captioning.training.triplet_parsing import PARSER, find_triplet, parse

PARSED = {
    "a man is riding a horse": ("man", "ride", "horse"),
    "a group of women are singing": ("woman", "sing", ""),
    "an onion is being sliced by a chef": ("chef", "slice", "onion"),
    "someone tries to open a door": ("person", "open", "door"),
    "a dog runs on the beach": ("dog", "run", "beach"),
    "a red car": None,
}


@pytest.fixture(scope="module")
def wordnet():
    pytest.importorskip("nltk")
    if not DEBIAN_WORDNET.is_dir():
        pytest.skip("needs WordNet")
    return open_wordnet(DEBIAN_WORDNET)


@pytest.fixture(scope="module")
def documents():
    pytest.importorskip(PARSER)
    return list(parse(PARSED))


def test_the_parser_finds_who_does_what(documents):
    assert list(map(find_triplet, documents)) == list(PARSED.values())


def test_mining_counts_words_and_triplets(documents, wordnet):
    lexicon, triplets = mine(documents * 20, wordnet)
    assert triplets == list(PARSED.values()) * 20
    assert lexicon.triplets["ride"] == {"man": {"horse": 20}}
    assert (lexicon.words["women"].noun_lemma, lexicon.words["horse"].kind) == ("woman", "animal")


def test_similar_verbs_are_found_both_ways(wordnet):
    similar = similar_verbs(["slice", "cut", "sing"], wordnet)
    assert {verb: list(others) for verb, others in similar.items()} == {"cut": ["slice"], "slice": ["cut"]}


def test_wu_palmer_orders_words_by_meaning(wordnet):
    assert 1 == wu_palmer(wordnet, "dog", "dog", NOUN) > wu_palmer(wordnet, "dog", "cat", NOUN)
    assert wu_palmer(wordnet, "dog", "cat", NOUN) > wu_palmer(wordnet, "dog", "piano", NOUN)
    assert wu_palmer(wordnet, "dog", "", NOUN) == 0


def test_a_folder_without_wordnet_is_named(tmp_path):
    with pytest.raises(ValueError, match="holds no WordNet"):
        open_wordnet(tmp_path)


def test_the_packaged_lexicon_is_as_the_miner_writes_it(tmp_path):
    lexicon = read_lexicon(PACKAGED_LEXICON)
    write_lexicon(lexicon, tmp_path / "lexicon.json")
    assert (tmp_path / "lexicon.json").read_text() == PACKAGED_LEXICON.read_text()
    assert all(0.5 < value <= 1 for similar in lexicon.similar_verbs.values() for value in similar.values())


def test_the_sample_follows_shares_and_leaves_out_coarse_sentences(tmp_path):
    rows = [{"text": "a dog", "source": "kept"}, {"text": "a damn dog", "source": "kept"}, {"text": "a cat"}]
    (tmp_path / "corpus.jsonl").write_text("\r\n\r\n".join(map(json.dumps, rows)), encoding="utf-8-sig")
    assert sample_corpus(tmp_path / "corpus.jsonl", {"kept": 1}, 0) == rows[:1]


@pytest.mark.parametrize("content", [b"{", b'{"text": 1}', b"[]", b"", b'{"text": "caf\x81"}'])
def test_a_bad_corpus_is_named(tmp_path, content):
    (tmp_path / "corpus.jsonl").write_bytes(content)
    with pytest.raises(TextFileError, match=r"corpus\.jsonl"):
        sample_corpus(tmp_path / "corpus.jsonl", {}, 1)


def test_only_sentences_with_a_triplet_are_written_and_counted(tmp_path):
    triplet = Triplet("dog", "run")
    write_corpus([{"text": "a dog runs"}, {"text": "a car"}], [triplet, None], tmp_path / "out.gz")
    written = json.loads(gzip.decompress((tmp_path / "out.gz").read_bytes()))
    assert written == {"text": "a dog runs", "triplet": ["dog", "run", ""]}
    assert count_triplets([triplet, triplet]) == {"run": {"dog": {"": 2}}}


def test_no_object_needs_a_majority():
    triplets = [("man", "cut", ""), ("man", "slice", ""), ("chef", "slice", "onion"), ("man", "slice", "leek")]
    assert commonest_parts(triplets) == ("man", "slice", "onion")
    assert commonest_parts(triplets[:3]) == ("man", "slice", "")


def test_a_clip_scores_as_its_worst_part():
    scores = triplet_accuracy(
        [("man", "cut", "leek"), ("dog", "run", "")], [("man", "cut", "egg"), ("dog", "run", "")]
    )
    values = {name: score.value for name, score in scores.items()}
    assert values == {"subject": 100, "verb": 100, "object": 50, "all": 50}
