"""Pinned tokens and scores come from pycocoevalcap 1.2, run on these same sentences."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import evaluate
import pytest
from hypothesis import given
from hypothesis import strategies as st

from video_captioning import metrics
from video_captioning.metrics import bleu, identification, official, rouge
from video_captioning.metrics.cider import CiderD, cider_d
from video_captioning.metrics.scoring import check_metrics, score_captions
from video_captioning.metrics.tokenization import tokenize

PREDICTIONS = [
    "A man solves a Rubik's cube.",
    "Two dogs are running on the beach.",
    "A woman is slicing an onion.",
    "A black-and-white cat sleeps",
]
REFERENCES = [
    [
        "A man is solving a Rubik's cube.",
        "Someone twists a puzzle cube, fast!",
        "a man solves a rubik s cube on a table",
    ],
    ["Two dogs are running on the beach.", "Dogs play in the sand."],
    [
        "A woman is slicing a red onion in the kitchen.",
        "The cook chops onions.",
        "a lady isn't crying while she cuts an onion",
    ],
    ["A black-and-white cat naps on a sofa.", "The kitten is sleeping."],
]
OFFICIAL = {"bleu_4": 82.67473, "rouge_l": 72.71056, "cider_d": 293.26807, "meteor": 44.36064}

sentences = st.lists(st.sampled_from(["a", "dog", "cat", "runs", "sits"]), min_size=1, max_size=9).map(" ".join)
clips = st.lists(st.lists(sentences, min_size=2, max_size=4), min_size=2, max_size=5)


def values(*args, **kwargs):
    return {name: result.score.value for name, result in score_captions(*args, **kwargs).items()}


@pytest.mark.parametrize(
    ("caption", "tokens"),
    [
        ("A man solves a Rubik's cube.", "a man solves a rubik 's cube"),
        (
            "The kids' dog can't jump, won't sit and isn't well-behaved!",
            "the kids dog ca n't jump wo n't sit and is n't well-behaved",
        ),
        (
            'Dr. Lee (a U.S. doctor) says "hello" at 10:30 a.m.',
            "dr. lee -lrb- a u.s. doctor -rrb- says hello at 10:30 a.m.",
        ),
        (
            "She cannot pay $3.50, or 20% of 1,000 -- he's gonna wait...",
            "she can not pay $ 3.50 or 20 % of 1,000 he 's gon na wait",
        ),
        (
            "A black-and-white t-shirt hangs at five o'clock; rock 'n' roll plays.",
            "a black-and-white t-shirt hangs at five o'clock rock 'n' roll plays",
        ),
        (
            "A café sign reads “Open” — it\u2019s the owner\u2019s idea…",
            "a café sign reads open it 's the owner 's idea",
        ),
        (
            "He and/or she plays R&B & jazz in the 1990s and '80s on AT&T.",
            "he and/or she plays r&b & jazz in the 1990s and '80s on at&t",
        ),
        (
            "Wow!! Really?! A 3-year-old's toy is 2.5m tall, 6'2\" and 1/2 full.",
            "wow !! really ?! a 3-year-old 's toy is 2.5 m tall 6 2 and 1/2 full",
        ),
        (
            "Vitamin C. Then J. Smith visits www.example.com with a #tag and @name.",
            "vitamin c then j. smith visits www.example.com with a #tag and @name",
        ),
        (
            "A dog 🐶 runs 5km/h at 30°C for £5 or €6 + 2*3 = 8",
            "a dog runs 5km/h at 30 ° c for # 5 or $ 6 + 2 * 3 = 8",
        ),
    ],
)
def test_tokens_match_the_official_tokenizer(caption, tokens):
    assert tokenize(caption) == tokens.split()


@pytest.mark.parametrize("name", ["bleu_4", "rouge_l", "cider_d"])
def test_scores_match_pycocoevalcap(name):
    assert values(PREDICTIONS, REFERENCES, [name]) == {name: pytest.approx(OFFICIAL[name], abs=1e-4)}


def test_meteor_matches_pycocoevalcap_wherever_it_is_installed(tmp_path, monkeypatch):
    try:
        program = official.find_program("meteor")
    except ImportError as error:
        pytest.skip(str(error))
    folder = shutil.copytree(program.parent, tmp_path / "My Programs 100% [é]")
    monkeypatch.setattr(official, "find_program", lambda name: folder / program.name)
    assert values(PREDICTIONS, REFERENCES, ["meteor"]) == {"meteor": pytest.approx(OFFICIAL["meteor"], abs=1e-4)}


@given(clips)
def test_scores_match_pycocoevalcap_on_repetitive_sentences(groups):
    official_bleu = pytest.importorskip("pycocoevalcap.bleu.bleu").Bleu(4)
    official_cider = pytest.importorskip("pycocoevalcap.cider.cider").Cider()
    official_rouge = pytest.importorskip("pycocoevalcap.rouge.rouge").Rouge()
    predictions, references = [group[0] for group in groups], [group[1:] for group in groups]
    inputs = dict(enumerate(references)), {index: [caption] for index, caption in enumerate(predictions)}
    assert cider_d(predictions, references) == pytest.approx(100 * official_cider.compute_score(*inputs)[0])
    assert rouge.measure(predictions, references).value == pytest.approx(
        100 * official_rouge.compute_score(*inputs)[0]
    )
    # With no 4-gram proposed at all, the official code's guards against zero leave a few points.
    if any(len(caption.split()) >= 4 for caption in predictions):
        expected = 100 * official_bleu.compute_score(*inputs)[0][3]
        assert bleu.measure(predictions, references).value == pytest.approx(expected, abs=0.1)


@given(clips)
def test_consensus_scores_each_caption_against_the_others(groups):
    scorer, captions = CiderD(groups), groups[0]
    expected = [
        scorer.score(caption, captions[:index] + captions[index + 1 :]) for index, caption in enumerate(captions)
    ]
    assert scorer.consensus(captions) == pytest.approx(expected)
    assert scorer.consensus(captions[:1]) == [0.0]


def test_captions_without_words_score_zero():
    names = ["bleu_4", "rouge_l", "cider_d"]
    assert values(["", "...", "", "?"], REFERENCES, names) == dict.fromkeys(names, 0.0)


def test_diversity():
    predictions = ["A Rubik's cube.", "a rubik s cube", "A man in a hat in a hat.", "A man and a man talk."]
    figures = values(predictions, REFERENCES, ["diversity"], training_captions=["a rubik s cube", "a man"])
    assert figures == {"distinct": 75.0, "repetition": 25.0, "copied": 50.0}
    assert "copied" not in values(predictions, REFERENCES, ["diversity"])


@pytest.mark.real_weights
def test_identification_counts_captions_nearest_to_their_own_clip():
    predictions = ["Solving a puzzle.", "Puppies by the sea.", "A sleepy cat.", "A cat lies on a couch."]
    assert identification.measure(predictions, REFERENCES).rows.tolist() == [100, 100, 0, 100]


@pytest.mark.real_weights
def test_similarity_is_the_cosine_to_the_own_clip():
    captions, references = ["A cat sleeps.", "A kitten naps.", "A red car."], [["A cat sleeps."]] * 3
    same, near, far = identification.measure_similarity(captions, references).rows.tolist()
    assert same == pytest.approx(100, abs=0.01) and same > near > far


@pytest.mark.real_weights
def test_embeddings_do_not_depend_on_padding():
    together = identification.embed([REFERENCES[2][0], "A cat."])
    assert float(together[1] @ identification.embed(["A cat."])[0]) == pytest.approx(1.0, abs=1e-5)


@pytest.mark.parametrize(
    ("predictions", "references", "name", "message"),
    [
        (PREDICTIONS[:3], REFERENCES, "bleu_4", "3 captions for 4 clips"),
        (["A dog."], ["A dog."], "bleu_4", "list of at least one caption"),
        (["A dog."], [[]], "bleu_4", "list of at least one caption"),
        (PREDICTIONS, REFERENCES, "bleu", "choose from bleu_4"),
    ],
)
def test_bad_input_is_refused(predictions, references, name, message):
    with pytest.raises(ValueError, match=message):
        score_captions(predictions, references, [name])


def test_metrics_load_and_combine_as_evaluate_modules(tmp_path):
    modules = [metrics.load(name, cache_dir=str(tmp_path)) for name in ("cider_d", "rouge_l")]
    result = evaluate.combine(modules).compute(predictions=PREDICTIONS, references=REFERENCES)
    for name in ("cider_d", "rouge_l"):
        low, high = result[f"{name}_interval"]
        assert low < result[name] == pytest.approx(OFFICIAL[name])
        assert result[name] < high


def test_the_diversity_module_takes_training_captions(tmp_path):
    module = metrics.load("diversity", cache_dir=str(tmp_path))
    result = module.compute(predictions=PREDICTIONS, references=REFERENCES, training_captions=REFERENCES[1])
    assert result["copied"] == 25.0


def test_missing_extras_give_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "evaluate", None)
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[evaluate\]"'):
        metrics.load("cider_d")
    with pytest.raises(ImportError, match=r'pip install "\.\[meteor\]"'):
        score_captions(PREDICTIONS, REFERENCES, ["meteor"])


@pytest.fixture
def spice_folder(tmp_path, monkeypatch):
    """An installed pycocoevalcap whose SPICE files are empty, and a Java that is only found, never run."""
    folder = tmp_path / "pycocoevalcap"
    (folder / "spice/lib").mkdir(parents=True)
    for name in ("__init__.py", *official.FILES["spice"]):
        (folder / name).touch()
    monkeypatch.delitem(sys.modules, "pycocoevalcap", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    return folder / "spice"


def test_spice_names_what_it_lacks(spice_folder, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(ImportError, match="spice needs Java"):
        check_metrics(["spice"])
    (spice_folder / "lib/stanford-corenlp-3.6.0-models.jar").unlink()
    with pytest.raises(ImportError, match=r"needs stanford-corenlp-3\.6\.0-models\.jar in"):
        check_metrics(["spice"])


def test_spice_scores_come_back_in_clip_order(spice_folder, monkeypatch):
    def java(command, **options):
        request = Path(command[command.index("-jar") + 2])
        results = [
            {"image_id": clip["image_id"], "scores": {"All": {"f": float(clip["test"] in clip["refs"])}}}
            for clip in reversed(json.loads(request.read_text()))
        ]
        Path(command[command.index("-out") + 1]).write_text(json.dumps(results))
        return subprocess.CompletedProcess(command, 0, "", "")

    monkeypatch.setattr(subprocess, "run", java)
    assert official.spice(PREDICTIONS, REFERENCES).rows.tolist() == [0, 100, 0, 0]


def test_a_java_failure_is_one_line_with_its_cause(spice_folder, monkeypatch):
    failure = subprocess.CompletedProcess([], 1, "", "Loading\njava.lang.OutOfMemoryError\n\tat Main.main\n")
    monkeypatch.setattr(subprocess, "run", lambda *args, **options: failure)
    with pytest.raises(OSError, match=r"^spice-1\.0\.jar failed with status 1: java\.lang\.OutOfMemoryError$"):
        official.spice(PREDICTIONS, REFERENCES)
