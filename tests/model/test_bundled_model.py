from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import pipeline

from video_captioning import BUNDLED_MODEL
from video_captioning.cli.main import main
from video_captioning.reader import read_video
from video_captioning.text.words import is_coarse
from video_captioning.training.readers import FitReader, FluencyReader
from video_captioning.training.rewards import CaptionWords, contrast_rewards

pytestmark = pytest.mark.real_weights

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "examples" / "sample.mp4"


@pytest.fixture(scope="module")
def bundled():
    return pipeline("video-captioning", device="cpu")


@pytest.fixture(scope="module")
def cat(bundled):
    with torch.no_grad():
        return bundled.model.encode_videos(*map(bundled.processor(SAMPLE).get, ("pixel_values", "frame_mask")))[0]


def test_the_readme_shows_what_the_command_prints(bundled, capsys, caplog):
    assert "cat" in bundled(SAMPLE)[0]["generated_text"]
    assert main(["caption", str(SAMPLE), "--device", "cpu", "--no-quantize"]) == 0  # int8 differs between CPUs
    assert f'the sample gets "{capsys.readouterr().out.strip()}"' in (ROOT / "README.md").read_text("utf-8")
    assert "No model was supplied" not in caplog.text


def test_a_black_video_shows_nobody(bundled):
    assert "black screen" in bundled(np.zeros((3, 90, 160, 3), np.uint8))[0]["generated_text"]


@pytest.mark.parametrize(
    "worse",
    [
        "An animal is looking at the camera.",
        "A camera is looking at the cat.",
        "A cat is looking at a cat.",
        "A cat is looking at the camera at the camera.",
        "A cat is looking at the camera on a beach.",
        "A cat is looking at the camera while a man talks.",
        "A cat is birthday cake.",
    ],
)
def test_the_checker_wants_what_is_seen_in_order_and_once(bundled, cat, worse):
    right, other = bundled.backend.writer.fit(["A cat is looking at the camera.", worse], cat)
    assert right > other + 0.05


def test_the_rewards_prefer_a_true_and_fluent_caption(bundled, cat):
    captions, cpu = (
        ["a cat is looking at the camera", "a dog is looking at the camera", "cat a is at the"],
        cat.frames.device,
    )
    true, false, _ = FitReader(bundled.model, cpu)(captions, cat.pooled())
    fluent, _, broken = FluencyReader("distilbert/distilgpt2", bundled.processor, cpu)(captions)
    assert true > false + 0.05
    assert fluent > broken + 1


def test_a_caption_of_something_else_scores_lower(bundled):
    assert bundled(SAMPLE)[0]["score"] > 2 * bundled(SAMPLE, triplet="dog, chase, ball")[0]["score"]


@torch.no_grad()
def test_the_contrast_reward_prefers_the_caption_that_tells_videos_apart(bundled):
    frames = read_video(Path(BUNDLED_MODEL).parent / "demo/examples/cat-coffee-rocket.mp4", 3, (224, 224)).frames
    videos = bundled.model.encode(bundled.processor.to_pixels(frames)).frames
    captions = [
        ["a cat", "a photo", "a rocket"],
        ["a cup of coffee", "it is", "a cat"],
        ["a rocket", "a photo", "a cup"],
    ]
    read = CaptionWords(bundled.model.tagger, bundled.processor.tokenizer)
    for own, general, other in contrast_rewards(read, captions, videos):
        assert own > general > other


def test_no_coarse_word_or_politician_can_be_said(bundled):
    token_ids = bundled.model.vocabulary.speakable.nonzero().tolist()
    words = [token for token in bundled.processor.tokenizer.batch_decode(token_ids) if token.startswith(" ")]
    assert " cat" in words
    assert not [word for word in words if is_coarse(word) or word in (" Obama", " Clinton")]


def test_the_checkpoint_is_small_and_names_no_local_folder():
    assert sum(path.stat().st_size for path in Path(BUNDLED_MODEL).iterdir()) < 45e6
    for path in Path(BUNDLED_MODEL).glob("*config.json"):
        assert '": "/' not in path.read_text("utf-8")
