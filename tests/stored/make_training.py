"""Make `checkpoint/` and `training/` with the first release, commit cba43a0, for tests/test_stored.py.

They stand for what users have on disk, so never make them again with newer code. From a checkout of that commit:

    PYTHONPATH=src:tests python path/to/tests/stored/make_training.py
"""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from media import write_video
from tiny import CAPTIONS, colour_frames, write_videofolder
from transformers import GPT2Config, GPT2LMHeadModel, GPT2Tokenizer, SiglipConfig, SiglipModel, pipeline
from video_captioning.fingerprint import fingerprint

from video_captioning.training.recipe import load_recipe
from video_captioning.training.run import train
from video_captioning.training.trainer import CaptionTrainer

STORED = Path(__file__).resolve().parent
SIZE = 16
RECIPE = """\
output_dir: run
cache_dir: cache
model:
  {vision_backbone: siglip, text_backbone: gpt2, fusion_size: 8, fusion_intermediate_size: 8, fusion_layers: 1,
   fusion_heads: 2, num_queries: 2, region_grid: 2, tagger_size: 8, num_tags: 2, lora_rank: 2, lora_alpha: 8}
sources:
  clips: {path: clips}
  sentences: {path: sentences.txt}
  events: {path: events.json, videos: long}
stages:
  captions:
    trainer: {max_steps: 6, save_steps: 4, logging_steps: 1, per_device_train_batch_size: 6, learning_rate: 0.01,
              use_cpu: true, bf16: false, disable_tqdm: true}
"""
FINISHED = [
    *("output_dir=finished", "rivals=clips", "detail_bonus=1.0", "detail_doubt=0.5", "detail_rerank=2.0"),
    *(f"stages.captions.trainer.{name}_steps=200" for name in ("max", "save", "logging")),
]


def write_backbones():
    torch.manual_seed(0)
    text = [f" {caption.lower()}" for caption in CAPTIONS.values()]
    tokenizer = GPT2Tokenizer().train_new_from_iterator(text, vocab_size=400, show_progress=False)
    tokenizer.pad_token = tokenizer.eos_token
    words = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), tokenizer.eos_token_id)
    words["vocab_size"] = len(tokenizer)
    tower = {"hidden_size": SIZE, "intermediate_size": SIZE, "num_hidden_layers": 1, "num_attention_heads": 2}
    siglip = SiglipConfig(text_config=tower | words, vision_config=tower | {"image_size": 16, "patch_size": 4})
    gpt2 = GPT2Config(n_embd=SIZE, n_layer=1, n_head=2, n_positions=256, initializer_range=0.3, **words)
    for name, model in (("siglip", SiglipModel(siglip)), ("gpt2", GPT2LMHeadModel(gpt2))):
        model.save_pretrained(name)
        tokenizer.save_pretrained(name)


def write_data():
    write_videofolder(Path("clips"))
    Path("sentences.txt").write_text("\n".join(CAPTIONS.values()) + "\n")
    Path("long").mkdir()
    write_video(Path("long/a.mp4"), np.concatenate([colour_frames("red", 3), colour_frames("blue", 3)]), fps=1)
    events = {"duration": 6, "timestamps": [[0, 3], [3, 6]], "sentences": [CAPTIONS["red"], CAPTIONS["blue"]]}
    Path("events.json").write_text(json.dumps({"a": events}))
    Path("recipe.yaml").write_text(RECIPE)


def write_stopped_run():
    """Press Ctrl+C in the step after the first checkpoint."""
    training_step = CaptionTrainer.training_step

    def interrupted(trainer, *args, **kwargs):
        if trainer.state.global_step == 4:
            raise KeyboardInterrupt
        return training_step(trainer, *args, **kwargs)

    with patch.object(CaptionTrainer, "training_step", interrupted), suppress(KeyboardInterrupt):
        train(load_recipe(Path("recipe.yaml")))


def write_checkpoint():
    folder = shutil.move(train(load_recipe(Path("recipe.yaml"), FINISHED)), STORED / "checkpoint")
    shutil.rmtree("finished")
    captioner = pipeline("video-captioning", model=folder, device="cpu", quantize=False, style="concise")
    captions = {path.name: captioner(path)[0] for path in sorted(Path("clips").glob("*.mp4"))}
    expected = {"fingerprint": fingerprint(captioner.model), "concise": captions}
    Path(folder, "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    (STORED / "training").mkdir()
    os.chdir(STORED / "training")
    write_backbones()
    write_data()
    write_stopped_run()
    write_checkpoint()
    # The only change to what was written: the backbones' paths become relative to training/.
    for settings in [*Path().rglob("*config.json"), *(STORED / "checkpoint").glob("*config.json")]:
        settings.write_text(settings.read_text().replace(f"{Path.cwd()}/", ""))
