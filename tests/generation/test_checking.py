"""The detailed style writes several candidates, and the checker keeps one."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import CAPTIONS, colour_frames, make_recipe, weights
from transformers import GenerationConfig, pipeline

from video_captioning import VideoIndex
from video_captioning.cli.main import main
from video_captioning.generation.candidates import MAX_GAP, FixedDraws
from video_captioning.generation.policy import DecodingPolicy
from video_captioning.generation.writing import CaptionWriter
from video_captioning.model.checker import CaptionChecker, CaptionEmbeds
from video_captioning.training.checking import spoil
from video_captioning.training.run import train

CHECKER_STAGE = {"objective": {"captions": 0, "checker": 1}, "trainer": {"learning_rate": 0.002}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, checkpoint, clips):
    recipe = make_recipe(
        tmp_path_factory.mktemp("checker"), clips, steps=80, stage=CHECKER_STAGE, init_from=checkpoint
    )
    return str(train(recipe))


@pytest.fixture(scope="module")
def checked(folder):
    return pipeline("video-captioning", model=folder, device="cpu")


@pytest.fixture
def contrary(checked, monkeypatch):
    """A pipeline whose checker wants any caption but the right one, and whose draws stray far."""
    (right,) = checked.processor.target_ids([CAPTIONS["red"]])

    def read(_, captions):
        return CaptionEmbeds(
            torch.zeros(len(captions), 32), torch.tensor([100.0 * (ids == right) for ids in captions])
        )

    monkeypatch.setattr(CaptionChecker, "forward", read)
    monkeypatch.setattr("video_captioning.generation.candidates.MAX_GAP", 100)
    monkeypatch.setattr(checked.model.config, "candidate_temperature", 2.0)
    return checked


@torch.no_grad()
def test_a_trained_checker_prefers_what_is_seen_said_once_and_in_order(checked):
    model, processor = checked.model, checked.processor
    video = model.encode(processor.to_pixels(processor.read(colour_frames("red")).frames)).pooled()
    worse = [
        CAPTIONS["blue"],
        "A red light is light.",
        "A light red is shining.",
        "A red light is shining with a light.",
    ]
    right, *others = model.checker(processor.target_ids([CAPTIONS["red"], *worse])).fit(video)
    assert right > max(others)


@torch.no_grad()
@given(st.lists(st.lists(st.integers(0, 250), min_size=1, max_size=50), min_size=1, max_size=5))
def test_a_caption_is_read_alone_whatever_its_batch(checked, captions):
    together = checked.model.checker(captions)
    alone = [torch.cat(parts) for parts in zip(*(checked.model.checker([ids]) for ids in captions), strict=True)]
    torch.testing.assert_close(list(together), alone, atol=1e-4, rtol=1e-4)


@given(st.integers(0, 99), st.integers(0, 5))
def test_draws_depend_on_neither_the_batch_nor_the_global_seed(seed, step):
    draws, scores = FixedDraws(2, 4, 1.0), 2 * torch.randn(8, 30, generator=torch.Generator().manual_seed(seed))
    input_ids = torch.zeros(8, 2 + step, dtype=torch.long)
    drawn = draws(input_ids, scores)
    torch.manual_seed(seed)
    assert torch.equal(drawn[4:], draws(input_ids[4:], scores[4:]))
    assert drawn.isfinite().sum(dim=1).tolist() == [1] * 8
    assert drawn.argmax(dim=1)[::4].tolist() == scores.argmax(dim=1)[::4].tolist()  # the first is greedy
    assert (scores[drawn.isfinite()] >= scores.amax(dim=1) - MAX_GAP).all()


def test_a_video_always_gets_the_same_caption(contrary, clips):
    videos = [clips / f"{name}.mp4" for name in CAPTIONS]
    alone = [contrary(video)[0]["generated_text"] for video in videos]
    assert [result["generated_text"] for (result,) in contrary(videos[::-1], batch_size=3)] == alone[::-1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_beams": 2},
        {"num_return_sequences": 2},
        {"bad_words_ids": [[1]]},
        {"repetition_penalty": 1.01},
        {"return_timestamps": True},
    ],
)
def test_the_checker_chooses_among_the_candidates(contrary, clips, options):
    results = contrary(clips / "red.mp4", **options)
    assert len(results) == options.get("num_return_sequences", 1)
    assert results[0]["generated_text"] != CAPTIONS["red"]


@pytest.mark.parametrize(
    "options",
    [
        {"style": "concise"},
        {"num_beams": 1},
        {"do_sample": True, "top_k": 1},
        {"generation_config": GenerationConfig(length_penalty=0.9)},
    ],
)
def test_other_styles_and_searches_keep_their_own_first(contrary, clips, options):
    assert contrary(clips / "red.mp4", **options)[0]["generated_text"] == CAPTIONS["red"]


def test_clips_both_event_methods_and_search_share_one_policy(checked, clips, tmp_path, monkeypatch):
    policies, rank = [], CaptionWriter.rank
    monkeypatch.setattr(checked.model.config, "skills", ["events"])
    monkeypatch.setattr(
        CaptionWriter, "rank", lambda *args, **kwargs: policies.append(args[2]) or rank(*args, **kwargs)
    )
    for write in (
        lambda: checked(clips / "red.mp4", repetition_penalty=1.0),
        lambda: checked(clips / "red.mp4", return_timestamps=True),
        lambda: checked(clips / "red.mp4", return_timestamps=True, event_method="sequence"),
        VideoIndex(clips, checked, tmp_path / "index.sqlite").update,
    ):
        before = len(policies)
        write()
        assert len(policies) > before
    assert policies[0].checks and policies == policies[:1] * len(policies)


def test_at_no_temperature_the_candidates_are_beams(checked, monkeypatch):
    monkeypatch.setattr(checked.model.config, "candidate_temperature", 0.0)
    policy, count = DecodingPolicy.resolve(checked.model), checked.model.config.num_candidates
    assert (policy.checks, policy.num_draws, policy.num_beams) == (True, 0, count)
    assert policy.options["num_return_sequences"] == count


def test_more_captions_than_beams_are_refused(checked, clips):
    with pytest.raises(ValueError, match="num_beams"):
        checked(clips / "red.mp4", num_beams=2, num_return_sequences=3)


@pytest.mark.parametrize(
    ("flags", "search"), [([], "candidates="), (["--num-beams", "2"], "beams=2"), (["--style", "concise"], "beams=3")]
)
def test_rows_record_the_search(folder, clips, capsys, flags, search):
    assert main(["caption", str(clips / "red.mp4"), "--model", folder, "--format", "jsonl", *flags]) == 0
    assert search in json.loads(capsys.readouterr().out)["settings"]


def test_the_model_learns_what_the_checker_chooses(contrary, folder, backbones, clips, tmp_path, monkeypatch):
    monkeypatch.setattr("video_captioning.training.choices.FLUENT_SHARE", 1.0)
    monkeypatch.setattr(FixedDraws, "__init__", _hot(FixedDraws.__init__))
    objective = {"captions": 1e-6, "choices": 1, "teacher": backbones["text_backbone"]}
    recipe = make_recipe(tmp_path, clips, steps=15, stage={"objective": objective}, init_from=folder)
    taught = pipeline("video-captioning", model=str(train(recipe)), device="cpu")
    inputs = taught.processor(clips / "red.mp4", text=CAPTIONS["red"])
    assert taught.model(**inputs).loss > 2 * contrary.model(**inputs).loss


def _hot(start):
    return lambda self, length, count, temperature, seed: start(self, length, count, 2.0, seed)


def test_a_checker_run_adds_no_word_to_the_output_head(checkpoint, tmp_path):
    (tmp_path / "text.txt").write_text("A zebra jumps over quicksand.")
    sources = {"text": {"path": str(tmp_path / "text.txt")}}
    checked = train(make_recipe(tmp_path, None, stage=CHECKER_STAGE, init_from=checkpoint, sources=sources))
    assert weights(checked)["vocabulary.speakable"].equal(weights(checkpoint)["vocabulary.speakable"])


def test_choices_need_a_checker(checkpoint, clips, tmp_path):
    with pytest.raises(ValueError, match="needs a model with a checker"):
        train(make_recipe(tmp_path, clips, stage={"objective": {"choices": 1}}, init_from=checkpoint))


@given(st.integers(0, 999))
def test_a_spoilt_caption_has_only_words_of_the_two(seed):
    caption, other = "A man rides a brown horse in a field.", "two dogs play on the beach"
    spoilt = spoil(caption, other, np.random.default_rng(seed))
    assert spoilt != caption
    assert set(spoilt.split()) <= {*caption[:-1].split(), *other.split(), "with"}
