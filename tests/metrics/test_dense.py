import shutil
from importlib.util import find_spec
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from video_captioning import metrics
from video_captioning.metrics.dense_scoring import METEOR_METRICS, Description, measure_events
from video_captioning.metrics.event_matching import temporal_iou
from video_captioning.metrics.soda import best_ordered_matching
from video_captioning.text.cues import Cue

TRUTH = [Cue(0, 10, "A dog runs on the grass."), Cue(10, 20, "Two chefs fry some shrimp.")]


def figures(events, names, annotators=(TRUTH,), paragraph=None):
    (measured,) = measure_events([[Description(events, paragraph)]], [annotators], names)
    return {name: statistics.value for name, statistics in measured.items()}


def test_overlaps():
    overlaps = temporal_iou([(0, 10), (8, 2), (5, 5)], [(5, 15), (10, 20), (0, 10)])
    assert overlaps == pytest.approx(np.array([[1 / 3, 0, 1], [0, 0, 0], [0, 0, 0]]))


def test_detection_is_averaged_over_the_thresholds():
    found = figures([Cue(0, 6, "")], ["events"])  # its tIoU is 0.6
    assert [found[f"precision@{threshold}"] for threshold in (0.3, 0.5, 0.7, 0.9)] == [100, 100, 0, 0]
    assert (found["precision"], found["recall"], found["f1"]) == pytest.approx((50, 25, 100 / 3))


def test_the_best_annotator_counts():
    assert figures(TRUTH, ["events"], [[Cue(0, 20, "A film.")], TRUTH])["f1"] == 100


def test_sentences_with_one_span_are_references_for_one_event():
    annotator = [*TRUTH, Cue(0, 10, "A puppy plays outside now.")]
    found = figures([annotator[2], TRUTH[1]], ["events", "dense_bleu_4"], [annotator])
    assert (found["f1"], found["dense_bleu_4"]) == pytest.approx((100, 100))


def test_only_soda_charges_for_saying_an_event_again():
    once, twice = (figures(TRUTH * times, ["events", "dense_bleu_4", "soda_cider"]) for times in (1, 2))
    assert (twice["f1"], twice["dense_bleu_4"]) == pytest.approx((once["f1"], once["dense_bleu_4"]))
    assert twice["soda_cider"] == pytest.approx(once["soda_cider"] * 2 / 3) and once["soda_cider"] > 0


@given(st.integers(0, 1000), st.integers(0, 4), st.integers(1, 4))
def test_soda_finds_the_best_matching_that_keeps_the_order(seed, rows, columns):
    gains = np.random.default_rng(seed).random((rows, columns))
    best = max(
        sum(gains[pair] for pair in zip(chosen_rows, chosen_columns, strict=True))
        for size in range(min(rows, columns) + 1)
        for chosen_rows in combinations(range(rows), size)
        for chosen_columns in combinations(range(columns), size)
    )
    assert best_ordered_matching(gains) == pytest.approx(best)


def test_a_given_paragraph_is_scored_in_place_of_the_sentences():
    names = ["paragraph_bleu_4", "paragraph_repetition"]
    assert list(figures(TRUTH[::-1], names).values()) == pytest.approx([100, 0])
    assert list(figures(TRUTH, names, paragraph="Add water to it. Add water to it.").values()) == pytest.approx(
        [0, 50], abs=1e-3
    )


@pytest.mark.skipif(not (shutil.which("java") and find_spec("pycocoevalcap")), reason="METEOR is not installed")
def test_meteor_scores_the_words_and_soda_also_their_times():
    shortened = [Cue(cue.start, cue.start + 6, cue.text) for cue in TRUTH]
    systems = [[Description(events)] for events in (TRUTH, shortened, [])]
    values = [
        [system[name].value for name in METEOR_METRICS]
        for system in measure_events(systems, [[TRUTH]], METEOR_METRICS)
    ]
    assert np.array(values) == pytest.approx(np.array([[100, 100, 100], [50, 60, 100], [0, 0, 0]]))


def test_the_evaluate_module_takes_the_pipelines_chunks(tmp_path):
    chunks = [{"timestamp": (cue.start, cue.end), "text": cue.text, "score": 0.5} for cue in TRUTH]
    result = metrics.load("events", cache_dir=str(tmp_path)).compute(predictions=[chunks[:1]], references=[[chunks]])
    assert (result["precision"], result["recall"]) == (100, 50)
