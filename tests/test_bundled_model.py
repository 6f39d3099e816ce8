from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import pipeline

from video_captioning import BUNDLED_MODEL
from video_captioning.caption_rules import NO_FAMILY, word_families
from video_captioning.cli.main import main
from video_captioning.detail import DetailBonus
from video_captioning.reader import read_video
from video_captioning.training.rewards import Contrast
from video_captioning.words import is_coarse

pytestmark = pytest.mark.real_weights

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "examples" / "sample.mp4"


@pytest.fixture(scope="module")
def bundled():
    return pipeline("video-captioning", device="cpu")


def test_the_readme_shows_what_the_command_prints(bundled, capsys, caplog):
    assert "cat" in bundled(SAMPLE)[0]["generated_text"]
    assert main(["caption", str(SAMPLE), "--device", "cpu", "--no-quantize"]) == 0  # int8 differs between CPUs
    assert f"\n{capsys.readouterr().out}" in (ROOT / "README.md").read_text("utf-8")
    assert "No model was supplied" not in caplog.text


def test_a_black_video_shows_nobody(bundled):
    assert "black screen" in bundled(np.zeros((3, 90, 160, 3), np.uint8))[0]["generated_text"]


def test_the_detailed_style_favours_what_is_seen_and_no_verbs(bundled):
    model, processor = bundled.model, bundled.processor
    videos = model.encode_videos(*map(processor(SAMPLE).get, ("pixel_values", "frame_mask")))
    (bonus,) = DetailBonus(model, processor.tokenizer)(videos, model.fuse_videos(videos).concepts)
    (cat,), (truck,), (looking,) = processor.word_ids(["cat", "truck", "looking"])
    assert bonus[cat] > 10 * bonus[truck]
    assert bonus[looking] == 0
    assert (word_families(model.tagger, processor.tokenizer)[bonus > 0] != NO_FAMILY).all()  # or "umb umb umbrellas"


@pytest.mark.parametrize("options", [{"num_beams": 1}, {"do_sample": True}, {"length_penalty": 0.5}])
def test_the_detailed_style_leaves_a_chosen_search_alone(bundled, options):
    assert DetailBonus(bundled.model, bundled.processor.tokenizer).options(options) == options


@torch.no_grad()
def test_the_contrast_reward_prefers_the_caption_that_tells_videos_apart(bundled):
    frames = read_video(Path(BUNDLED_MODEL).parent / "demo/examples/cat-coffee-rocket.mp4", 3, (224, 224)).frames
    videos = bundled.model.encode(bundled.processor.to_pixels(frames)).frames
    captions = [["a rocket on a launch pad", "a photo", "a cat"], ["a tabby cat", "a photo", "a cup of coffee"]]
    for own, general, other in Contrast(bundled.model, videos.device)(captions, [2, 0], videos):
        assert own > general > other


def test_no_coarse_word_or_politician_can_be_said(bundled):
    token_ids = bundled.model.vocabulary.speakable.nonzero().tolist()
    words = [token for token in bundled.processor.tokenizer.batch_decode(token_ids) if token.startswith(" ")]
    assert " cat" in words
    assert not [word for word in words if is_coarse(word) or word in (" Obama", " Clinton")]


def test_the_checkpoint_is_small_and_names_no_local_folder():
    assert sum(path.stat().st_size for path in Path(BUNDLED_MODEL).iterdir()) < 30e6
    for path in Path(BUNDLED_MODEL).glob("*config.json"):
        assert '": "/' not in path.read_text("utf-8")
