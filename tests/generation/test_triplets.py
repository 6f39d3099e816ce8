import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import colour_frames
from transformers import pipeline

from video_captioning.generation.triplets import (
    DEFAULT_WEIGHTS,
    VOCABULARY_SIZE,
    Triplet,
    TripletChooser,
    TripletLanguageModel,
    TripletWeights,
    as_triplet,
)
from video_captioning.text.lexicon import Lexicon, Word

COUNTS = {"ride": {"man": {"horse": 30, "bike": 5}}, "cut": {"man": {"onion": 40}}, "dance": {"man": {"": 30}}}
NOUNS = ("man", "horse", "bike", "onion")
VERBS = {"rides": "ride", "riding": "ride", "dancing": "dance", "dicing": "dice"}
LEXICON = Lexicon(
    {noun: Word(1, 0, 0, noun, "", "", 1) for noun in NOUNS}
    | {form: Word(0, 1, 0, "", verb, "", 0) for form, verb in VERBS.items()},
    COUNTS,
    {"dice": {"cut": 0.9}},
)
CONCEPTS = [*NOUNS, *VERBS, "unknown"]
VISION_ALONE = TripletWeights(language=(0, 0, 0), rarity=(0, 0, 0), expansion=0, no_object=-math.inf)
SAMPLE = Path(__file__).parents[2] / "examples" / "sample.mp4"


def choose(weights=DEFAULT_WEIGHTS, **seen):
    probabilities = np.array([seen.get(word, 1e-7) for word in CONCEPTS])
    return TripletChooser(CONCEPTS, LEXICON).choose(probabilities, np.full(len(CONCEPTS), 0.01), weights)


def test_the_language_model_says_who_does_what():
    seen = {"horse": 0.4, "man": 0.2, "rides": 0.1, "riding": 0.1, "dancing": 0.15}
    assert choose(VISION_ALONE, **seen) == ("horse", "ride", "man")
    assert choose(**seen) == ("man", "ride", "horse")


def test_an_action_needs_no_object():
    assert choose(man=0.5, dancing=0.4) == ("man", "dance", "")


def test_expansion_reaches_a_verb_that_the_tagger_lacks():
    seen = {"man": 0.3, "onion": 0.3, "dicing": 0.3}
    assert choose(TripletWeights(expansion=0), **seen).verb == "dice"
    assert choose(TripletWeights(expansion=0.5), **seen).verb == "cut"


def test_a_tagger_without_verbs_is_refused():
    with pytest.raises(ValueError, match="nouns and verbs"):
        TripletChooser(NOUNS, LEXICON)


@given(st.sampled_from([*COUNTS, "fly"]), st.sampled_from(["man", "cat"]))
def test_the_language_model_sums_to_one(verb, subject):
    model, known = TripletLanguageModel(COUNTS), ["horse", "bike", "onion", ""]
    *seen, unseen = (math.exp(model.log_prob(word, "object", verb, subject)) for word in [*known, "moon"])
    assert unseen > 0 and sum(seen) + (VOCABULARY_SIZE - len(known)) * unseen == pytest.approx(1)


@pytest.mark.parametrize(
    "value", [" Man,ride ,  HORSE", ["man", "ride", "horse"], {"Verb": "ride", "subject": "man", "object": "horse"}]
)
def test_a_triplet_can_be_written_in_several_ways(value):
    assert as_triplet(value) == Triplet("man", "ride", "horse")


@pytest.mark.parametrize(
    "value",
    ["man rides", "a, b, c, d", ", ride", ("man", 3), {"subject": "man", "action": "ride"}, "a," + "b" * 41, 7],
)
def test_a_bad_triplet_is_refused_before_any_reading(captioner, value):
    with pytest.raises(ValueError, match="triplet"):
        captioner("missing.mp4", triplet=value)


def test_return_triplet_leaves_the_caption_alone(captioner):
    (plain,), (result,) = (captioner(colour_frames("red"), return_triplet=wanted) for wanted in (False, True))
    assert result.pop("triplet")["verb"] == "shine"
    assert result == plain


def test_events_have_triplets_too(captioner, clips):
    (result,) = captioner(clips / "blue.mp4", return_timestamps=True, return_triplet=True)
    assert all(tuple(part["triplet"]) == Triplet._fields for part in [result, *result["chunks"]])


def test_a_model_must_have_learnt_to_follow_triplets(captioner):
    with pytest.raises(ValueError, match="not trained to follow a triplet"):
        captioner(colour_frames("red"), triplet="auto")


@pytest.mark.real_weights
def test_the_bundled_model_follows_triplets():
    captioner = pipeline("video-captioning", device="cpu")
    (found,), (chosen,) = captioner(SAMPLE, return_triplet=True), captioner(SAMPLE, triplet="auto")
    assert found["triplet"] == chosen["triplet"]
    assert captioner(SAMPLE, triplet=chosen["triplet"]) == [chosen]
    (own,) = captioner(SAMPLE, triplet="dog, chase, ball")
    assert own["triplet"] == {"subject": "dog", "verb": "chase", "object": "ball"}
    assert all(stem in own["generated_text"].lower() for stem in ("dog", "chas", "ball"))
