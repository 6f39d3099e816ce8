"""What users stored with the first release still opens. stored/make_training.py says how the files were made."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import Trainer, pipeline
from transformers.models.siglip.modeling_siglip import SiglipTextEmbeddings, SiglipVisionEmbeddings

from video_captioning import VideoCaptioningModel
from video_captioning.model.fingerprint import fingerprint
from video_captioning.training.recipe import load_recipe
from video_captioning.training.run import train

STORED = Path(__file__).parent / "stored"
CHECKPOINT = STORED / "checkpoint"
EXPECTED = json.loads((CHECKPOINT / "expected.json").read_text())


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    """The stored paths of backbones, data and cache are relative to this folder."""
    monkeypatch.chdir(shutil.copytree(STORED / "training", tmp_path / "training"))


def check_weights(model, folder):
    loaded = model.state_dict()
    for name, weight in load_file(folder / "model.safetensors").items():
        assert torch.equal(loaded[name].cpu(), weight.to(loaded[name].dtype)), name


def test_a_checkpoint_loads_with_every_weight_and_keeps_its_fingerprint():
    model, report = VideoCaptioningModel.from_pretrained(CHECKPOINT, output_loading_info=True)
    assert not any(report.values())
    check_weights(model, CHECKPOINT)
    assert model.rivals.axes.any()
    assert fingerprint(model) == EXPECTED["fingerprint"]


def test_a_checkpoint_keeps_its_fingerprint_when_it_is_saved_again():
    VideoCaptioningModel.from_pretrained(CHECKPOINT).save_pretrained("checkpoint")
    assert fingerprint(VideoCaptioningModel.from_pretrained("checkpoint")) == EXPECTED["fingerprint"]


def test_a_checkpoint_gives_the_same_concise_captions():
    captioner = pipeline("video-captioning", model=CHECKPOINT, device="cpu", quantize=False)
    for name, expected in EXPECTED["concise"].items():
        assert captioner(f"clips/{name}", style="concise") == [pytest.approx(expected, abs=1e-3)]
        assert Path(name).stem in captioner(f"clips/{name}")[0]["generated_text"]


def test_a_checkpoint_can_be_fine_tuned():
    changes = ["output_dir=new", f"init_from={CHECKPOINT}", "model={}", "stages.captions.trainer.max_steps=1"]
    assert VideoCaptioningModel.from_pretrained(train(load_recipe(Path("recipe.yaml"), changes)))


def test_nothing_in_a_feature_cache_is_encoded_again(monkeypatch):
    for encoder in (SiglipVisionEmbeddings, SiglipTextEmbeddings):
        monkeypatch.setattr(encoder, "forward", lambda self, *_, **__: pytest.fail(f"{type(self).__name__} ran"))
    train(load_recipe(Path("recipe.yaml"), ["output_dir=new", "stages.captions.trainer.max_steps=1"]))


def test_a_stopped_run_resumes_from_its_step(monkeypatch):
    steps, training_step = [], Trainer.training_step

    def spy(trainer, *args, **kwargs):
        if not steps:
            check_weights(trainer.model.captioner, STORED / "training/run/captions/checkpoint-4")
            assert max(int(state["step"]) for state in trainer.optimizer.state.values()) == 4
        steps.append(trainer.state.global_step)
        return training_step(trainer, *args, **kwargs)

    monkeypatch.setattr(Trainer, "training_step", spy)
    folder = train(load_recipe(Path("recipe.yaml")))
    assert steps == [4, 5]
    assert VideoCaptioningModel.from_pretrained(folder)
