import json
import sys
from pathlib import Path

import pytest

from video_captioning.cli import predictions
from video_captioning.cli.main import main

SENTENCES = ["A dog runs on the grass.", "Two chefs fry some shrimp."]
SPANS = [[0, 4], [4, 10]]
RECORD = {"duration": 10, "timestamps": SPANS, "sentences": SENTENCES}
EVENTS = [{"timestamp": span, "sentence": text} for span, text in zip(SPANS, SENTENCES, strict=True)]
CHUNKS = [{"timestamp": event["timestamp"], "text": event["sentence"], "score": 0.5} for event in EVENTS]


def write(name, *values):
    Path(name).write_text("\n".join(map(json.dumps, values)))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    write("truth.json", {"v_a": RECORD, "v_b": RECORD})
    write("perfect.json", {"version": "VERSION 1.0", "results": {"v_a": EVENTS, "v_b": EVENTS}, "external_data": {}})
    Path("a.mp4").touch()
    Path("v_b.mkv").touch()


@pytest.fixture
def evaluate(capsys):
    def run(command):
        status = main(["evaluate", *command.split(), "--format", "json"])
        output = capsys.readouterr()
        figures = {} if status else json.loads(output.out)["metrics"]
        return {name: figure["score"]["value"] for name, figure in figures.items()}, output.err

    return run


@pytest.fixture
def model(monkeypatch):
    """Stands in for the pipeline: it finds the first event, and fails on any video that holds data."""

    def captioner(paths, return_timestamps):
        for path in paths:
            if path.read_bytes():
                raise OSError("unreadable video")
            yield [{"generated_text": " ".join(SENTENCES), "chunks": CHUNKS[:1]}]

    monkeypatch.setattr(predictions, "load_captioner", lambda args: captioner)


def test_without_java_the_official_names_are_skipped(evaluate):
    figures, notes = evaluate("truth.json --predictions perfect.json")
    assert figures["f1"] == figures["f1@0.9"] == 100
    assert figures["dense_bleu_4"] == pytest.approx(100)
    assert "soda_cider" in figures
    for name in ("soda_c", "dense_meteor", "paragraph_meteor"):
        assert name not in figures
        assert f"Skipped: {name} needs the meteor extra" in notes


def test_the_table_compares_with_a_baseline(capsys):
    write("half.json", {"v_a": EVENTS})
    main(["evaluate", "truth.json", "--predictions", "perfect.json", "--baseline", "half.json", "--metrics", "events"])
    output = capsys.readouterr()
    assert "100.00 [100.00, 100.00]  50.00 [0.00, 100.00]  +50.00 [+0.00, +100.00]" in output.out
    assert "Scored as 0: half.json has no prediction for: v_b" in output.err


@pytest.mark.parametrize(
    "values",
    [
        [{"a.mp4": [{"timestamp": e["timestamp"], "caption": e["sentence"]} for e in EVENTS], "b": EVENTS}],
        [{"file_name": name, "caption": "", "chunks": CHUNKS} for name in ("clips/v_a.mp4", "b.mov")],
    ],
)
def test_other_prediction_layouts(evaluate, values):
    write("other.json", *values)
    figures, notes = evaluate("truth.json --predictions other.json --metrics events")
    assert (figures["f1"], notes) == (100, "")


def test_reversed_times_are_named_and_not_repaired(evaluate):
    write("other.json", {"v_a": EVENTS, "v_b": [event | {"timestamp": event["timestamp"][::-1]} for event in EVENTS]})
    figures, notes = evaluate("truth.json --predictions other.json --metrics events")
    assert figures["f1"] == 50
    assert "end before they start, in: v_b" in notes


def test_several_reference_files(evaluate):
    write("second.json", {"v_a": {"duration": 10, "timestamps": [[0, 1]], "sentences": ["A title."]}, "c": RECORD})
    figures, _ = evaluate("truth.json second.json --predictions perfect.json --metrics events")
    assert figures["recall"] == pytest.approx(200 / 3)


def test_a_split_must_be_chosen(evaluate):
    write("truth.json", {"v_a": RECORD | {"subset": "training"}, "v_b": RECORD | {"subset": "validation"}})
    assert "the choices are training, validation, all" in evaluate("truth.json --predictions perfect.json")[1]
    _, notes = evaluate("truth.json --split val --predictions perfect.json --metrics events")
    assert "without references: v_a" in notes


def test_a_saved_submission_scores_the_same_as_the_model(evaluate, model):
    from_model, _ = evaluate("truth.json --save-predictions saved.json --metrics events paragraph_bleu_4")
    assert (from_model["precision"], from_model["recall"]) == (100, 50)
    assert from_model["paragraph_bleu_4"] == pytest.approx(100)
    saved = json.loads(Path("saved.json").read_text())
    assert saved.keys() >= {"version", "results", "external_data"}
    assert saved["results"]["v_b"] == [EVENTS[0] | {"score": 0.5}]
    assert evaluate("truth.json --predictions saved.json --metrics events paragraph_bleu_4")[0] == from_model


def test_a_failure_keeps_the_results_so_far(evaluate, model):
    Path("v_b.mkv").write_text("damaged")
    assert "unreadable video" in evaluate("truth.json --save-predictions saved.json")[1]
    assert list(json.loads(Path("saved.json").read_text())["results"]) == ["v_a"]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([{"c": EVENTS}], "--predictions bad.json", "no prediction for any of the videos, such as v_a"),
        ([{"v_a": EVENTS}] * 2, "--predictions bad.json", "more than one prediction for v_a"),
        ([{"v_a": [{"timestamp": [0, 1]}]}], "--predictions bad.json", "video v_a: 'sentence' is missing"),
        ([{"file_name": "a.mp4", "caption": "A dog."}], "--baseline bad.json", "as caption --timestamps writes"),
        ([], "--metrics cider_d", "not a metric for timed events"),
        ([], "--metrics soda_c", "soda_c needs the meteor extra"),
        ([], "--videos absent", "2 of 2 videos are missing"),
        ([], "--save-predictions perfect.json", "would overwrite"),
        ([], "--training-captions bad.json", "not with timed events"),
    ],
)
def test_problems_are_found_before_captioning(evaluate, values, options, message):
    write("bad.json", *values)
    assert message in evaluate(f"truth.json {options}")[1]
