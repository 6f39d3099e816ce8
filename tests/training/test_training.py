import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import datasets
import pytest
from tiny import CAPTIONS, colour_frames, make_recipe, same_weights, weights, write_videofolder
from transformers import pipeline

from video_captioning.training.run import train

SCRIPT = Path(__file__).parents[2] / "training_scripts" / "train.py"
ONE_THREAD = {**os.environ, "OMP_NUM_THREADS": "1"}


def captions_of(folder, videos, **options):
    return [result[0]["generated_text"] for result in pipeline("video-captioning", model=folder)(videos, **options)]


def write_recipe(recipe, path):
    path.write_text(recipe.model_dump_json())
    return path


def test_the_seed_decides_the_result(tmp_path, backbones, clips):
    first, again, other = (
        train(make_recipe(tmp_path / name, clips, backbones, seed=seed))
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert same_weights(first, again)
    assert not same_weights(first, other)


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, backbones, clips):
    objective = {"distillation": 0.5, "teacher": backbones["text_backbone"], "reconstruction": 0.5, "concepts": 1}
    stage = {"objective": objective, "trainer": {"save_steps": 5, "save_total_limit": 100}}
    whole = train(make_recipe(tmp_path / "whole", clips, backbones, steps=60, stage=stage))

    recipe = make_recipe(tmp_path / "killed", clips, backbones, steps=60, stage=stage)
    process = subprocess.Popen([sys.executable, SCRIPT, write_recipe(recipe, tmp_path / "r.yaml")], env=ONE_THREAD)
    while process.poll() is None and not (recipe.output_dir / "captions" / "checkpoint-10").exists():
        time.sleep(0.002)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    cut = recipe.output_dir / "captions" / "checkpoint-55"
    cut.mkdir()
    (cut / "trainer_state.json").write_text('{"global_st')
    earlier = (cut.with_name("checkpoint-5") / "model.safetensors").stat().st_mtime_ns

    assert same_weights(train(recipe), whole)
    assert (cut.with_name("checkpoint-5") / "model.safetensors").stat().st_mtime_ns == earlier
    assert same_weights(train(recipe), whole)  # a finished run has nothing left to do


@pytest.mark.parametrize(
    "mistake", [{"max_steps": 10.0}, {"gradient_checkpointing": True}, {"learning_rat": 1}, {"num_train_epochs": 2}]
)
def test_a_trainer_mistake_is_named_before_any_work(tmp_path, backbones, clips, mistake):
    with pytest.raises(ValueError, match=next(iter(mistake))):
        train(make_recipe(tmp_path, clips, backbones, stage={"trainer": mistake}))
    assert not list(tmp_path.iterdir())


def test_captions_without_a_media_column_are_not_taken_for_text(tmp_path, backbones):
    (tmp_path / "rows.jsonl").write_text('{"clip_path": "a.mp4", "caption": "A red light."}')
    with pytest.raises(ValueError, match="no column is named video"):
        train(make_recipe(tmp_path, tmp_path / "rows.jsonl", backbones))


def test_a_changed_run_does_not_resume(tmp_path, backbones, clips):
    train(make_recipe(tmp_path, clips, backbones))
    with pytest.raises(ValueError, match="already past max_steps"):
        train(make_recipe(tmp_path, clips, backbones, steps=2))
    with pytest.raises(ValueError, match="a run with other settings"):
        train(make_recipe(tmp_path, clips, backbones, stage={"trainer": {"learning_rate": 0.5}}))
    with pytest.raises(ValueError, match="a run with other data"):
        train(make_recipe(tmp_path, write_videofolder(tmp_path / "new", CAPTIONS | {"red": "A red sky."}), backbones))


def test_a_resumed_run_takes_the_new_intervals(tmp_path, backbones, clips):
    train(make_recipe(tmp_path, clips, backbones, steps=1))
    train(make_recipe(tmp_path, clips, backbones, steps=4, stage={"trainer": {"save_steps": 3}}))
    assert (tmp_path / "run" / "captions" / "checkpoint-3").is_dir()


def test_a_run_from_a_release_with_fewer_settings_resumes(tmp_path, backbones, clips):
    def recipe(steps):
        stages = {"first": {"trainer": {"max_steps": 1}}, "second": {"trainer": {"max_steps": steps}}}
        return make_recipe(tmp_path, clips, backbones, stages=stages)

    train(recipe(1))
    for path in tmp_path.glob("run/*/stage.json"):
        record = json.loads(path.read_text())
        for settings in [record["settings"], *(stage for stage, _ in record.get("earlier stages", []))]:
            del settings["objective"]["contrast"], settings["objective"]["drift"]
        path.write_text(json.dumps(record))
    train(recipe(2))
    assert (tmp_path / "run" / "second" / "checkpoint-2").is_dir()


def test_two_processes_learn_the_task(tmp_path, backbones, clips):
    recipe = make_recipe(tmp_path, clips, backbones, steps=100, validation={"path": str(clips)})
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launch, "--nproc-per-node=2", SCRIPT, write_recipe(recipe, tmp_path / "r.yaml")]
    subprocess.run([*command, "stages.captions.trainer.use_cpu=true"], env=ONE_THREAD, check=True)
    videos = [colour_frames(name) for name in CAPTIONS]
    assert captions_of(recipe.output_dir / "model", videos) == list(CAPTIONS.values())
    assert {path.name for path in recipe.output_dir.glob("captions/checkpoint-100/rng_state*")} == {
        "rng_state_0.pth",
        "rng_state_1.pth",
    }


def test_mixed_precision_and_validation(tmp_path, backbones, clips):
    stage = {"trainer": {"bf16": True, "eval_steps": 50, "load_best_model_at_end": True}}
    recipe = make_recipe(tmp_path, clips, backbones, steps=100, stage=stage, validation={"path": str(clips)})
    train(recipe)
    checkpoint = recipe.output_dir / "captions" / "checkpoint-100"
    history = json.loads((checkpoint / "trainer_state.json").read_text())["log_history"]
    last = [entry for entry in history if "eval_loss" in entry][-1]
    assert last["eval_cider_detailed"] == last["eval_cider_concise"] == pytest.approx(1000)
    assert captions_of(checkpoint, [colour_frames("blue")]) == [CAPTIONS["blue"]]


@pytest.mark.parametrize("merged", [False, True])
def test_fine_tuning_learns_words_outside_the_output_head(tmp_path, captioner, merged):
    captioner.save_pretrained(tmp_path / "start", merged=merged)
    captions = CAPTIONS | {"red": "A Ruby light."}
    clips = write_videofolder(tmp_path / "clips", captions)
    model = train(make_recipe(tmp_path, clips, steps=120, init_from=str(tmp_path / "start")))
    assert captions_of(model, [colour_frames(name) for name in captions]) == list(captions.values())


def test_unsaid_words_leave_the_captions(tmp_path, checkpoint, clips):
    model = train(make_recipe(tmp_path, clips, init_from=checkpoint, steps=1, unsaid_words=["red"]))
    red, blue = captions_of(model, [colour_frames("red"), colour_frames("blue")])
    assert "red" not in red.split()
    assert blue == CAPTIONS["blue"]


def test_stages_may_differ_in_precision(tmp_path, backbones, clips):
    stages = {name: {"trainer": {"max_steps": 1, "bf16": name == "half"}} for name in ("full", "half")}
    assert weights(train(make_recipe(tmp_path, clips, backbones, stages=stages)))


def test_self_critical_training_moves_captions_toward_the_reward_as_far_as_drift_allows(tmp_path, checkpoint):
    swapped = CAPTIONS | {"red": CAPTIONS["blue"], "blue": CAPTIONS["red"]}
    clips = write_videofolder(tmp_path / "clips", swapped)

    def trained(drift):
        objective = {"captions": 0, "self_critical": 1, "samples_per_video": 32, "drift": drift}
        stage = {"objective": objective, "trainer": {"learning_rate": 0.003}}
        return train(make_recipe(tmp_path / str(drift), clips, steps=40, stage=stage, init_from=checkpoint))

    def loss(folder):
        captioner = pipeline("video-captioning", model=folder)
        inputs = captioner.processor([colour_frames(name) for name in swapped], list(swapped.values()))
        return captioner.model(**inputs).loss

    assert loss(trained(drift=0)) < loss(checkpoint) / 2 < loss(trained(drift=3))


@pytest.mark.parametrize("reward", ["contrast", "fit", "fluency"])
def test_each_reward_reaches_the_weights(tmp_path, backbones, checkpoint, clips, reward):
    def trained(weight):
        stage = {"objective": {"self_critical": 1, reward: weight, "teacher": backbones["text_backbone"]}}
        return train(make_recipe(tmp_path / str(weight), clips, stage=stage, init_from=checkpoint))

    assert not same_weights(trained(1), trained(3))


@pytest.mark.parametrize("loss", ["distillation", "reconstruction"])
def test_auxiliary_losses_train_the_decoder_and_are_dropped(tmp_path, backbones, clips, loss):
    plain = train(make_recipe(tmp_path / "plain", clips, backbones))
    stage = {"objective": {loss: 1.0, "teacher": backbones["text_backbone"]}}
    helped = train(make_recipe(tmp_path / "helped", clips, backbones, stage=stage))
    assert weights(helped).keys() == weights(plain).keys()
    assert not same_weights(helped, plain)


def test_datasets_and_text_train_together(tmp_path, backbones, clips):
    rows = {"video": [{"bytes": (clips / f"{name}.mp4").read_bytes(), "path": None} for name in CAPTIONS]}
    dataset = datasets.Dataset.from_dict(rows | {"caption": list(CAPTIONS.values())})
    dataset.cast_column("video", datasets.Video()).to_parquet(tmp_path / "dataset" / "train.parquet")
    (tmp_path / "corpus.txt").write_text("a lamp is shining\n\na light is fading\n")
    sources = {"videos": {"path": "dataset"}, "text": {"path": "corpus.txt", "style": "plain"}}
    stages = {
        "concepts": {"objective": {"captions": 0, "concepts": 1}, "trainer": {"max_steps": 5}},
        "captions": {"shares": {"videos": 3, "text": 1}, "trainer": {"max_steps": 120, "learning_rate": 0.01}},
    }
    model = train(make_recipe(tmp_path, clips, backbones, data_dir=tmp_path, sources=sources, stages=stages))
    assert captions_of(model, [colour_frames(name) for name in CAPTIONS]) == list(CAPTIONS.values())


def test_unreadable_clips_are_all_listed_before_training(tmp_path, backbones, clips):
    broken = shutil.copytree(clips, tmp_path / "broken")
    (broken / "red.mp4").unlink()
    (broken / "blue.mp4").write_text("not a video")
    with pytest.raises(ValueError, match=r"(?s)2 of 3 videos cannot be read.*red\.mp4.*blue\.mp4"):
        train(make_recipe(tmp_path, broken, backbones))
    assert not list(tmp_path.glob("run/*/checkpoint-*"))
