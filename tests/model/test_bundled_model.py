import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import pipeline

from video_captioning import BUNDLED_MODEL, VideoIndex
from video_captioning.cli.main import main
from video_captioning.generation.caption_words import CaptionWords
from video_captioning.generation.detail import DetailBonus, detail_options
from video_captioning.generation.reranking import Reranker
from video_captioning.generation.rules import NO_FAMILY, word_families
from video_captioning.reader import read_video
from video_captioning.text.words import is_coarse
from video_captioning.training.rewards import contrast_rewards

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


def test_the_detailed_style_favours_what_is_seen_and_no_verbs(bundled, cat):
    model, processor, videos = bundled.model, bundled.processor, [cat]
    (bonus,) = DetailBonus(model, processor.tokenizer)(videos, model.fuse_videos(videos).concepts)
    (seen,), (truck,), (looking,) = processor.word_ids(["cat", "truck", "looking"])
    assert bonus[seen] > 10 * bonus[truck]
    assert bonus[looking] == 0
    assert (word_families(model.tagger, processor.tokenizer)[bonus > 0] != NO_FAMILY).all()  # or "umb umb umbrellas"


@pytest.mark.parametrize("options", [{"num_beams": 1}, {"do_sample": True}, {"length_penalty": 0.5}])
def test_the_detailed_style_leaves_a_chosen_search_alone(bundled, options):
    assert detail_options(bundled.model, options) == options


def test_the_detailed_style_doubts_actions_that_are_not_seen(bundled, cat):
    doubt = DetailBonus(bundled.model, bundled.processor.tokenizer).doubt(bundled.model.fuse_videos([cat]).concepts)[0]
    (seen,), (singing,), (article,) = bundled.processor.word_ids(["cat", "singing", "a"])
    assert doubt[singing] < -1 and doubt[seen] == doubt[article] == doubt.max() == 0


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ("A cat is looking at the camera.", "An animal is looking at the camera."),
        ("A cat is looking.", "A cat is looking at a kitten."),
        ("A man is holding a cat.", "An Asian man is holding a cat."),
        ("A cat.", ""),
    ],
)
def test_reranking_wants_what_is_seen_and_no_synonyms_or_guesses(bundled, cat, better, worse):
    first, second = Reranker(bundled.model, bundled.processor.tokenizer)(cat, [better, worse])
    assert first > second


def test_an_index_from_0_2_0_is_still_right(bundled, tmp_path, monkeypatch):
    (tmp_path / "videos").mkdir()
    shutil.copy(SAMPLE, tmp_path / "videos")
    fresh = VideoIndex(tmp_path / "videos", bundled, tmp_path / "fresh.sqlite")
    fresh.update()
    monkeypatch.delattr("video_captioning.search.index.find_moments")
    old = shutil.copy(ROOT / "tests" / "stored" / "search-0.2.0.sqlite", tmp_path)
    stored = VideoIndex(tmp_path / "videos", bundled, old)
    assert stored.update() == {}
    assert stored.search("a cat")[0]["caption"] == "A cat is looking at the camera."
    # 8-bit arithmetic differs a little between CPUs.
    assert stored.store.catalogue().vectors == pytest.approx(fresh.store.catalogue().vectors, abs=0.03)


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
    assert sum(path.stat().st_size for path in Path(BUNDLED_MODEL).iterdir()) < 30e6
    for path in Path(BUNDLED_MODEL).glob("*config.json"):
        assert '": "/' not in path.read_text("utf-8")
