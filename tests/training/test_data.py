import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from media import write_video
from tiny import CAPTIONS, colour_frames, save_backbones
from torch.nn.functional import normalize

from video_captioning.text.words import is_coarse
from video_captioning.training.cache import FeatureCache
from video_captioning.training.crowd_text import repair
from video_captioning.training.embedding import Embedder
from video_captioning.training.examples import Example, Target
from video_captioning.training.judge import CaptionJudge
from video_captioning.training.mixture import style_pools
from video_captioning.training.new_model import build_model
from video_captioning.training.packing import Packer
from video_captioning.training.recipe import Objective, load_recipe
from video_captioning.training.rewards import wording_rewards

RECIPES = Path(__file__).parents[2] / "training_scripts" / "recipes"
sentences = st.lists(st.sampled_from(["a", "red", "blue", "light", "is"]), min_size=1, max_size=30).map(" ".join)


@given(st.lists(st.lists(sentences, min_size=1, max_size=4), min_size=1, max_size=6))
def test_packed_captions_score_as_they_do_alone(captioner, captions_of_videos):
    torch.manual_seed(0)
    model, packer = captioner.model, Packer(captioner.model, captioner.processor)
    examples = [
        Example(normalize(torch.randn(len(texts), 32)), None, [Target("concise", text) for text in texts], texts)
        for texts in captions_of_videos
    ]
    alone = 0
    for example in examples:
        video = model.fuse(**packer.stack_videos([example]))
        for text in example.references:
            inputs = captioner.processor(colour_frames("red", 1), text, style="concise")
            alone += model(inputs.input_ids, labels=inputs.labels, video_features=video).label_log_probs.sum()

    batch = packer(examples)
    packed = model(**batch["text"], video_features=model.fuse(**batch["video"]))
    torch.testing.assert_close(packed.label_log_probs.sum(), alone, rtol=1e-4, atol=1e-4)


def test_the_cache_is_never_stale(tmp_path):
    cache, clip = FeatureCache(tmp_path / "cache"), tmp_path / "clip.avi"

    def features(seed=0, num_frames=4):
        embedder = Embedder(*build_model(save_backbones(tmp_path / "backbones", seed)), cache, num_frames)
        return cache[embedder.embed_video(clip)]["frames"], cache[embedder.embed_sentences(["a light"])[0]]["frames"]

    write_video(clip, colour_frames("red"))
    red, sentence = features()
    written = clip.stat()
    write_video(clip, colour_frames("blue"))
    os.utime(clip, ns=(written.st_atime_ns, written.st_mtime_ns))
    blue, same_sentence = features()
    other_blue, other_sentence = features(seed=1)

    assert np.array_equal(sentence, same_sentence) and not np.allclose(red, blue)
    assert not np.allclose(sentence, other_sentence) and not np.allclose(blue, other_blue)
    assert (len(blue), len(features(num_frames=2)[0])) == (4, 2)


def test_a_clip_is_encoded_once_under_any_name(tmp_path, backbones, clips):
    model, processor = build_model(backbones)
    passes = []
    model.vision_model.register_forward_hook(lambda *_: passes.append(1))
    for media in (clips / "red.mp4", (clips / "red.mp4").read_bytes()):
        Embedder(model, processor, FeatureCache(tmp_path), 4).embed_video(media)
    assert len(passes) == 1


@pytest.mark.parametrize(
    ("raw", "repaired"),
    [
        ("a man solves a rubik s cube", "a man solves a Rubik's cube"),
        ("he doesn t  know it s on tv", "he doesn't know it's on TV"),
        ("i m in a white t shirt", "I'm in a white t-shirt"),
        ("they won t shirts", "they won t-shirts"),
        ("the u s flag and an s shape", "the u s flag and an s shape"),
        ("a man 's dog , asleep", "a man's dog, asleep"),
        ("playing minecraft in new york", "playing Minecraft in New York"),
    ],
)
def test_crowd_text_is_repaired(raw, repaired):
    assert repair(raw) == repaired


def test_coarse_words_are_matched_whole():
    assert is_coarse("what the Fuck") and is_coarse("a dumb ass")
    assert not is_coarse("a class assembles shitake in a cockpit with a cocker spaniel")


def test_styles_learn_from_different_captions():
    captions = [
        *["a man is cooking"] * 3,
        "a man is cooking shrimp in a wok",
        "a chef fries shrimp in a wok",
        "a man is cooking an astonishing dinosaur casserole underwater",
    ]
    judge = CaptionJudge([captions, ["a man is singing"], ["a woman is cooking"], *([text] for text in CAPTIONS)])
    pools = style_pools(captions, judge)
    assert captions[pools["concise"][0]] == "a man is cooking"
    assert captions[pools["detailed"][0]] == "a man is cooking shrimp in a wok"
    assert 5 not in pools["concise"] + pools["detailed"]
    assert style_pools(["one caption"], judge) == {"detailed": [0], "concise": [0]}


def test_the_specificity_reward_is_for_true_detail_in_the_detailed_style():
    references = ["a man is cooking", "a man is cooking shrimp"]
    judge = CaptionJudge([references, ["a man is singing"], ["a man is cooking rice"]])
    rewards = partial(wording_rewards, judge, Objective(specificity=1))
    captions = ["a man is cooking shrimp", "a man is cooking", "a man is cooking rice"]
    concise = rewards(captions, "concise", references)
    true_detail, no_detail, invented = np.subtract(rewards(captions, "detailed", references), concise)
    assert true_detail > no_detail > invented
    assert concise == pytest.approx([judge.cider.score(caption, references) / 100 for caption in captions])


@pytest.mark.parametrize(
    ("caption", "slips"),
    [("a man cuts a pepper", 0), ("a man cuts a man", 2), ("man a cuts a pepper", 3), ("a man cuts a", 2)],
)
def test_slips_count_repeats_unknown_pairs_and_loose_ends(caption, slips):
    assert CaptionJudge([["a man cuts a pepper", "a man cuts bread"]]).count_faults(caption) == slips


@pytest.mark.parametrize("path", sorted(RECIPES.rglob("*.yaml")), ids=lambda path: path.name)
def test_recipes_take_overrides(path):
    stage = next(iter(load_recipe(path).stages))
    recipe = load_recipe(path, ["seed=7", "data_dir=2024", f"stages.{stage}.trainer.learning_rate=3e-4"])
    assert (recipe.seed, recipe.data_dir) == (7, Path("2024"))
    assert recipe.stages[stage].trainer["learning_rate"] == 0.0003
    assert recipe.stages[stage].trainer["max_steps"] == load_recipe(path).stages[stage].trainer["max_steps"]


@pytest.mark.parametrize(
    ("override", "message"),
    [("sead=1", "sead: Extra inputs"), ("seed", "section.key=value"), ("stages.captions.shares.x=1", r"\['x'\]")],
)
def test_a_mistake_in_a_recipe_is_named(override, message):
    with pytest.raises(ValueError, match=rf"1-captions\.yaml: .*{message}"):
        load_recipe(RECIPES / "bundled/1-captions.yaml", [override])
