"""Tiny random chat models, saved as the Hub has them."""

import json

import torch
import transformers
from transformers import GenerationConfig, GPT2Tokenizer

from video_captioning.backends.video_llm import STYLE_PROMPTS

TEXT = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = TEXT | {"image_size": 32, "patch_size": 8}


def save_smolvlm(folder):
    controls = ["<|im_start|>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>"]
    tokenizer, ids = _tokenizer(controls)
    text = TEXT | {"model_type": "llama", "vocab_size": len(tokenizer), "max_position_embeddings": 1024}
    config = transformers.SmolVLMConfig(
        text_config=text | {"initializer_range": 0.3},
        vision_config=VISION | {"initializer_range": 0.3},
        image_token_id=ids["<image>"],
        pad_token_id=tokenizer.pad_token_id,
        scale_factor=2,
    )
    frames = {"image_processor_type": "SmolVLMImageProcessor", "max_image_size": {"longest_edge": 32}}
    processor = {"processor_class": "SmolVLMProcessor", "image_seq_len": 4}
    return _save(folder, config, tokenizer, ids["<end_of_utterance>"], frames, processor)


def save_qwen(folder):
    """A second architecture, whose processor needs torchvision."""
    controls = ["<|im_end|>", "<|image_pad|>", "<|video_pad|>", "<|vision_start|>", "<|vision_end|>"]
    tokenizer, ids = _tokenizer(controls)
    rope = {"rope_type": "default", "mrope_section": [2, 2, 4]}
    config = transformers.Qwen2VLConfig(
        text_config=TEXT | {"vocab_size": len(tokenizer), "num_key_value_heads": 2, "rope_parameters": rope},
        vision_config={"depth": 1, "embed_dim": 32, "hidden_size": 32, "num_heads": 2},
        image_token_id=ids["<|image_pad|>"],
        video_token_id=ids["<|video_pad|>"],
        vision_start_token_id=ids["<|vision_start|>"],
        vision_end_token_id=ids["<|vision_end|>"],
    )
    frames = {"image_processor_type": "Qwen2VLImageProcessor", "min_pixels": 28 * 28}
    return _save(folder, config, tokenizer, ids["<|im_end|>"], frames, {"processor_class": "Qwen2VLProcessor"})


def save_llava(folder):
    """A model for still images alone."""
    tokenizer, ids = _tokenizer(["<image>"])
    config = transformers.LlavaConfig(
        text_config=TEXT | {"model_type": "llama", "vocab_size": len(tokenizer)},
        vision_config=VISION | {"model_type": "clip_vision_model"},
        image_token_id=ids["<image>"],
    )
    frames = {"image_processor_type": "CLIPImageProcessor"}
    return _save(folder, config, tokenizer, tokenizer.eos_token_id, frames, {"processor_class": "LlavaProcessor"})


def _tokenizer(controls):
    prompts = [prompt for prompt, _ in STYLE_PROMPTS.values()]
    tokenizer = GPT2Tokenizer().train_new_from_iterator(prompts, vocab_size=300, show_progress=False)
    tokenizer.add_special_tokens({"pad_token": "<pad>", "extra_special_tokens": controls})
    return tokenizer, dict(zip(controls, tokenizer.convert_tokens_to_ids(controls), strict=True))


def _save(folder, config, tokenizer, end_id, frames, processor):
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    model.generation_config = GenerationConfig(eos_token_id=end_id, pad_token_id=tokenizer.pad_token_id)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(frames))
    (folder / "processor_config.json").write_text(json.dumps(processor))
    # Qwen's form. SmolVLM's processor brings its own template for videos.
    (folder / "chat_template.jinja").write_text(
        "{% for part in messages[0].content %}"
        "{{ part.text if part.type == 'text' else '<|vision_start|><|video_pad|><|vision_end|>' }}"
        "{% endfor %}<|im_end|>"
    )
    return str(folder)
