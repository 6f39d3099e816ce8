"""Tiny random backbones and a toy data set that they can learn in seconds."""

import json
from pathlib import Path

import numpy as np
import torch
from media import write_video
from safetensors.torch import load_file
from transformers import GPT2Config, GPT2LMHeadModel, GPT2Tokenizer, SiglipConfig, SiglipModel

from video_captioning.training.recipe import Recipe

COLOURS = {"red": (220, 20, 20), "green": (20, 200, 20), "blue": (20, 20, 220)}
CAPTIONS = {name: f"A {name} light is shining." for name in COLOURS}
MODEL_SIZES = {
    "fusion_size": 32,
    "fusion_intermediate_size": 32,
    "fusion_layers": 1,
    "fusion_heads": 2,
    "num_queries": 2,
    "region_grid": 2,
    "tagger_size": 16,
    "num_tags": 2,
    "lora_rank": 8,
    "lora_alpha": 16,
}


def save_backbones(folder, seed=0):
    """Write a SigLIP and a GPT-2, and return the model settings that name them."""
    torch.manual_seed(seed)
    text = [f" {caption.lower()}" for caption in CAPTIONS.values()]
    tokenizer = GPT2Tokenizer().train_new_from_iterator(text, vocab_size=400, show_progress=False)
    tokenizer.pad_token = tokenizer.eos_token
    end = tokenizer.eos_token_id
    words = {"vocab_size": len(tokenizer), "bos_token_id": end, "eos_token_id": end, "pad_token_id": end}
    tower = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    siglip = SiglipConfig(text_config=tower | words, vision_config=tower | {"image_size": 32, "patch_size": 8})
    gpt2 = GPT2Config(n_embd=32, n_layer=1, n_head=2, initializer_range=0.2, **words)
    for name, model in (("siglip", SiglipModel(siglip)), ("gpt2", GPT2LMHeadModel(gpt2))):
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    return {"vision_backbone": str(folder / "siglip"), "text_backbone": str(folder / "gpt2"), **MODEL_SIZES}


def colour_frames(name, count=4):
    return np.full((count, 48, 64, 3), COLOURS[name], np.uint8)


def write_videofolder(folder, captions=CAPTIONS):
    """One clip of each colour, of 1, 3 and 5 frames."""
    folder.mkdir()
    for index, name in enumerate(captions):
        write_video(folder / f"{name}.mp4", colour_frames(name, 1 + 2 * index))
    rows = [json.dumps({"file_name": f"{name}.mp4", "caption": caption}) for name, caption in captions.items()]
    (folder / "metadata.jsonl").write_text("\n".join(rows))
    return folder


def make_recipe(folder, clips, model=None, steps=4, stage=None, **settings):
    stage = dict(stage or {})
    trainer = {"max_steps": steps, "per_device_train_batch_size": 6, "learning_rate": 0.01, "disable_tqdm": True}
    stage["trainer"] = trainer | stage.get("trainer", {})
    defaults = {
        "output_dir": folder / "run",
        "cache_dir": folder / "cache",
        "model": model or {},
        "sources": {"clips": {"path": str(clips)}},
        "stages": {"captions": stage},
    }
    return Recipe.model_validate(defaults | settings)


def weights(folder):
    return load_file(Path(folder) / "model.safetensors")


def same_weights(first, second):
    first, second = weights(first), weights(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
