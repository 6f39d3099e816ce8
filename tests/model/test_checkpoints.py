import shutil

import pytest
import torch
from safetensors.torch import load_file
from tiny import CAPTIONS, colour_frames, save_backbones
from transformers import AutoModelForImageTextToText, AutoProcessor, pipeline

from video_captioning import VideoCaptioningModel, VideoCaptioningProcessor
from video_captioning.training.new_model import build_model


def logits(model, processor):
    return model.eval()(**processor([colour_frames("red"), colour_frames("blue", 1)])).logits


def adapted_model(settings):
    model, processor = build_model(settings)
    model.vocabulary.speakable.fill_(True)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.1)
    return model, processor


def test_thin_round_trip_is_exact(backbones, tmp_path):
    model, processor = adapted_model(backbones)
    model.save_pretrained(tmp_path, max_shard_size="10KB")
    processor.save_pretrained(tmp_path)
    loaded, report = AutoModelForImageTextToText.from_pretrained(tmp_path, output_loading_info=True)
    loaded_processor = AutoProcessor.from_pretrained(tmp_path)

    assert isinstance(loaded, VideoCaptioningModel) and isinstance(loaded_processor, VideoCaptioningProcessor)
    assert not any(report.values())
    assert torch.equal(logits(loaded, loaded_processor), logits(model, processor))
    assert loaded.generation_config.num_beams == 3
    assert not any("vision_model" in name or "wte" in name for name in load_file(tmp_path / "model.safetensors"))


def test_merged_checkpoint_needs_no_backbones(tmp_path):
    model, processor = adapted_model(save_backbones(tmp_path / "backbones"))
    before = logits(model, processor)
    model.save_pretrained(tmp_path / "merged", merged=True)
    assert torch.equal(logits(model, processor), before)
    assert model.config.lora_rank and not model.config.self_contained

    shutil.rmtree(tmp_path / "backbones")
    merged = VideoCaptioningModel.from_pretrained(tmp_path / "merged")
    torch.testing.assert_close(logits(merged, processor), before, atol=1e-4, rtol=0)
    assert not any("lora_" in name for name in merged.state_dict())
    merged.save_pretrained(tmp_path / "again")
    again = VideoCaptioningModel.from_pretrained(tmp_path / "again")
    assert torch.equal(logits(again, processor), logits(merged, processor))


def test_a_trained_backbone_is_saved_with_the_model(backbones, tmp_path):
    model, processor = adapted_model(backbones)
    torch.nn.init.normal_(model.vision_model.head.probe)
    model.save_pretrained(tmp_path)
    assert torch.equal(logits(VideoCaptioningModel.from_pretrained(tmp_path), processor), logits(model, processor))


def test_a_checkpoint_with_missing_weights_is_refused(checkpoint):
    with pytest.raises(ValueError, match=r"lacks \d+ weights.*fusion.temporal.1"):
        VideoCaptioningModel.from_pretrained(checkpoint, fusion_layers=2)


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize(
    "options", [{"device": "cpu"}, {"device_map": "auto"}, {"dtype": "bfloat16"}, {"dtype": torch.float16}], ids=str
)
def test_saved_pipeline_takes_device_and_dtype(captioner, tmp_path, merged, options):
    captioner.save_pretrained(tmp_path, merged=merged)
    loaded = pipeline("video-captioning", model=tmp_path, local_files_only=True, **options)
    dtype = {"bfloat16": torch.bfloat16, None: torch.float32}.get(options.get("dtype"), torch.float16)
    assert {parameter.dtype for parameter in loaded.model.parameters()} == {dtype}
    assert loaded(colour_frames("green"))[0]["generated_text"] == CAPTIONS["green"]


@pytest.mark.filterwarnings("ignore:The following device_map keys")  # accelerate does not count buffers
def test_a_device_map_can_offload_a_backbone(checkpoint, tmp_path):
    device_map = dict.fromkeys(["vision_model", "fusion", "tagger", "vocabulary", "image_mean", "text_mean"], "cpu")
    device_map["language_model"] = "disk"
    options = {"offload_folder": tmp_path}
    loaded = pipeline("video-captioning", model=checkpoint, device_map=device_map, model_kwargs=options)
    assert loaded(colour_frames("blue"))[0]["generated_text"] == CAPTIONS["blue"]
