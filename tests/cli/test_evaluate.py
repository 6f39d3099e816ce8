import argparse
import json
import sys
from pathlib import Path

import pytest

from video_captioning.annotations.captions import read_captions
from video_captioning.cli import evaluate, predictions
from video_captioning.metrics import official

REFERENCES = {"a.mp4": "A dog runs on grass.", "b.mp4": "Two chefs fry shrimp."}


def write(name, captions):
    Path(name).write_text("".join(json.dumps({"file_name": key, "caption": captions[key]}) + "\n" for key in captions))


def run(command):
    parser = argparse.ArgumentParser()
    evaluate.add_arguments(parser)
    return evaluate.run(parser.parse_args(command.split()))


@pytest.fixture(autouse=True)
def videofolder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    write("data/metadata.jsonl", REFERENCES)
    for name in REFERENCES:
        Path("data", name).touch()
    write("perfect.jsonl", dict(reversed(REFERENCES.items())))
    write("half.jsonl", REFERENCES | {"b.mp4": ""})


@pytest.fixture
def model(monkeypatch):
    """Stands in for the pipeline: it gets the first clip right and fails on any video that holds data."""

    def captioner(paths):
        for path in paths:
            if path.read_bytes():
                raise OSError("unreadable video")
            yield [{"generated_text": REFERENCES["a.mp4"], "score": 0.25}]

    monkeypatch.setattr(predictions, "load_captioner", lambda args: captioner)


def test_text_report_with_a_baseline(capsys):
    assert run("data --predictions perfect.jsonl --baseline half.jsonl --metrics rouge_l") == 0
    assert capsys.readouterr().out.splitlines() == [
        "metric   score                 baseline           difference",
        "rouge_l  100.0 [100.0, 100.0]  50.0 [0.0, 100.0]  +50.0 [+0.0, +100.0]",
        "Clips: 2. Brackets hold 95% bootstrap intervals.",
    ]


def test_predictions_may_name_the_videos_from_their_own_folder(capsys):
    Path("results").mkdir()
    write("results/job.jsonl", {f"../data/{name}": caption for name, caption in REFERENCES.items()})
    run("data --predictions results/job.jsonl --baseline half.jsonl --metrics rouge_l")
    assert "rouge_l  100.0 [100.0, 100.0]" in capsys.readouterr().out


def test_references_may_name_the_videos_from_another_folder(model, capsys):
    Path("results").mkdir()
    write("results/job.jsonl", {f"../data/{name}": caption for name, caption in REFERENCES.items()})
    run("results/job.jsonl --baseline data --metrics rouge_l")
    assert "50.0 [0.0, 100.0]  100.0 [100.0, 100.0]" in capsys.readouterr().out


def test_sidecars_serve_as_references_and_as_predictions(model, capsys):
    Path("data/metadata.jsonl").unlink()
    for name, caption in REFERENCES.items():
        Path("data", name).with_suffix(".txt").write_text(f"{caption}\n", "utf-16")
    run("data --metrics rouge_l")
    assert "rouge_l  50.0" in capsys.readouterr().out
    run("perfect.jsonl --predictions data --training-captions data --metrics rouge_l")
    assert "rouge_l  100.0" in capsys.readouterr().out


def test_odd_names_survive_saved_predictions(model, capsys):
    names = [" a.mp4", "a.mp4", "a\\b.mp4"]
    write("data/metadata.jsonl", dict.fromkeys(names, REFERENCES["a.mp4"]))
    for name in names:
        Path("data", name).touch()
    run("data --save-predictions saved.jsonl --metrics rouge_l")
    run("data --predictions saved.jsonl --metrics rouge_l")
    assert capsys.readouterr().out.count("rouge_l  100.0") == 2


def test_a_metric_that_fails_costs_only_itself(monkeypatch, capsys):
    def fail(*args):
        raise OSError("no Java runtime")

    monkeypatch.setattr(official, "find_program", lambda name: None)
    monkeypatch.setattr(official, "meteor", fail)
    assert run("data --predictions perfect.jsonl --metrics bleu_4 meteor rouge_l") == 1
    output = capsys.readouterr()
    assert [line.split()[0] for line in output.out.splitlines()[1:-1]] == ["bleu_4", "rouge_l"]
    assert "meteor failed: no Java runtime" in output.err


def test_json_report(capsys):
    run("data --predictions half.jsonl --training-captions data --metrics cider_d diversity --format json")
    report = json.loads(capsys.readouterr().out)
    assert report["clips"] == 2
    assert report["metrics"]["cider_d"] == {"score": pytest.approx({"value": 500, "low": 0, "high": 1000})}
    assert report["metrics"]["copied"]["score"]["value"] == 50


@pytest.mark.real_weights
def test_the_default_is_every_installed_metric(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    run("data --predictions perfect.jsonl --format json")
    output = capsys.readouterr()
    expected = ["bleu_4", "rouge_l", "cider_d", "identification", "similarity", "distinct", "repetition"]
    assert list(json.loads(output.out)["metrics"]) == expected
    assert "Skipped: meteor needs the meteor extra" in output.err


@pytest.mark.parametrize(
    ("captions", "message"),
    [
        ({"a.mp4": "A dog.", "B.mov": "Food."}, r"no prediction for 1 of 2 clips: b\.mp4; .* other names: B\.mov"),
        ({"a.mp4": "A dog.", "b.mp4": ["Food.", "Shrimp."]}, r"more than one prediction for b\.mp4"),
    ],
)
@pytest.mark.parametrize("options", ["--predictions bad.jsonl", "--baseline bad.jsonl"])
def test_every_clip_needs_exactly_one_prediction(captions, message, options):
    write("bad.jsonl", captions)
    with pytest.raises(ValueError, match=message):
        run(f"data {options} --metrics rouge_l")


def test_predictions_without_references_are_named(capsys):
    write("more.jsonl", REFERENCES | {"c.mp4": "A cat."})
    run("data --predictions more.jsonl --metrics rouge_l")
    assert "without references: c.mp4" in capsys.readouterr().err


def test_saved_predictions_score_the_same_as_the_model(model, capsys):
    Path("half.jsonl").unlink()
    run("data --save-predictions half.jsonl --metrics rouge_l")
    from_model = capsys.readouterr().out
    assert "rouge_l  50.0" in from_model
    first_row = json.loads(Path("half.jsonl").read_text().splitlines()[0])
    assert first_row == {"file_name": "a.mp4", "caption": REFERENCES["a.mp4"], "score": 0.25}
    run("data --predictions half.jsonl --metrics rouge_l")
    assert capsys.readouterr().out == from_model


def test_a_failure_keeps_the_predictions_made_so_far(model):
    Path("data/b.mp4").write_text("damaged")
    with pytest.raises(OSError, match="unreadable video"):
        run("data --save-predictions saved.jsonl --metrics rouge_l")
    assert read_captions(Path("saved.jsonl")) == {"a.mp4": [REFERENCES["a.mp4"]]}


@pytest.mark.parametrize("output", ["data/metadata.jsonl", "half.jsonl"])
def test_saving_never_overwrites_an_input(model, output):
    with pytest.raises(ValueError, match="would overwrite"):
        run(f"data --baseline half.jsonl --save-predictions {output} --metrics rouge_l")


def test_saving_leaves_no_other_file(model):
    before = set(Path().iterdir())
    run("data --save-predictions saved.jsonl --metrics rouge_l")
    assert set(Path().iterdir()) - before == {Path("saved.jsonl")}


def test_msr_vtt_clips_are_matched_by_id(model, capsys):
    videos = [{"video_id": name, "split": split} for name, split in zip("abc", ["test", "test", "train"], strict=True)]
    sentences = [{"video_id": name[0], "caption": text} for name, text in (REFERENCES | {"c": "A cat."}).items()]
    Path("notes").mkdir()
    for name in ("info.json", "notes/info.json"):
        Path(name).write_text(json.dumps({"videos": videos, "sentences": sentences}))
    with pytest.raises(ValueError, match="choose a split; the choices are test, train, all"):
        run("info.json --predictions perfect.jsonl --metrics rouge_l")
    run("info.json --split test --predictions perfect.jsonl --metrics rouge_l")
    assert "rouge_l  100.0" in capsys.readouterr().out
    run("notes/info.json --split test --videos . --metrics rouge_l")
    assert "rouge_l  50.0" in capsys.readouterr().out


def test_problems_are_found_before_captioning(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    with pytest.raises(ImportError, match="meteor extra"):
        run("data --save-predictions saved.jsonl --metrics meteor")
    with pytest.raises(ValueError, match="the folder absent does not exist"):
        run("data --save-predictions absent/saved.jsonl --metrics rouge_l")
    Path("data/b.mp4").unlink()
    with pytest.raises(ValueError, match=r"1 of 2 videos are missing: b\.mp4"):
        run("data --save-predictions saved.jsonl --metrics rouge_l")
    assert not Path("saved.jsonl").exists()
