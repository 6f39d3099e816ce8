import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import CAPTIONS, colour_frames, make_recipe
from torch.nn.functional import normalize
from transformers import GenerationConfig, pipeline

from video_captioning import VideoCaptioningConfig
from video_captioning.cli.main import main
from video_captioning.generation.detail import detail_options
from video_captioning.generation.reranking import Reranker
from video_captioning.model.rivals import SHARPNESS, Rivals
from video_captioning.text.words import names_race_or_nationality
from video_captioning.training.run import train


@pytest.fixture(scope="module")
def folder(tmp_path_factory, checkpoint, clips):
    settings = {
        "init_from": checkpoint,
        "detail_rerank": 1,
        "rivals": "clips",
        "stage": {"trainer": {"learning_rate": 0}},
    }
    return str(train(make_recipe(tmp_path_factory.mktemp("reranking"), clips, steps=1, **settings)))


@pytest.fixture
def contrary(folder, monkeypatch):
    """A pipeline whose reranker wants any caption but the right one."""
    monkeypatch.setattr(
        Reranker,
        "__call__",
        lambda _, video, texts: torch.tensor([-100.0 * (text == CAPTIONS["red"]) for text in texts]),
    )
    return pipeline("video-captioning", model=folder, device="cpu")


@given(st.integers(0, 99))
def test_rivals_give_the_mean_and_variance_of_a_direction(seed):
    generator = torch.Generator().manual_seed(seed)
    videos, embeds = (normalize(torch.randn(count, 12, generator=generator) + 0.3) for count in (30, 5))
    rivals = Rivals(VideoCaptioningConfig(vision_config={"hidden_size": 12}, num_rival_axes=12))
    rivals.fit(videos)
    cosines = videos @ embeds.T
    expected = cosines.mean(dim=0) + SHARPNESS / 2 * cosines.var(dim=0, correction=0)
    torch.testing.assert_close(rivals(embeds), expected, atol=1e-4, rtol=0)


def test_a_recipe_saves_its_rivals(folder):
    captioner = pipeline("video-captioning", model=folder, device="cpu")
    assert captioner.model.rivals.axes.any()
    assert captioner(colour_frames("blue"))[0]["generated_text"] == CAPTIONS["blue"]


@pytest.mark.parametrize("rivals", ["nothing", "text"])
def test_rivals_must_be_a_source_of_videos(tmp_path, checkpoint, rivals):
    (tmp_path / "text.txt").write_text("a red light\na blue light\n")
    sources = {"text": {"path": str(tmp_path / "text.txt")}}
    with pytest.raises(ValueError, match="`rivals`"):
        train(make_recipe(tmp_path, None, init_from=checkpoint, sources=sources, rivals=rivals))


@pytest.mark.parametrize(
    "options",
    [{}, {"num_beams": 2}, {"num_return_sequences": 2}, {"bad_words_ids": [[1]]}, {"return_timestamps": True}],
)
def test_the_reranker_chooses_among_the_beams(contrary, clips, options):
    results = contrary(clips / "red.mp4", **options)
    assert len(results) == options.get("num_return_sequences", 1)
    assert results[0]["generated_text"] != CAPTIONS["red"]


@pytest.mark.parametrize(
    "options",
    [
        {"style": "concise"},
        {"num_beams": 1},
        {"do_sample": True, "top_k": 1},
        {"length_penalty": 0.9},
        {"sequence_bias": [[[1], -1.0]]},
        {"generation_config": GenerationConfig(repetition_penalty=1.01)},
    ],
)
def test_other_styles_and_searches_are_not_reranked(contrary, clips, options):
    assert contrary(clips / "red.mp4", **options)[0]["generated_text"] == CAPTIONS["red"]


def test_the_frames_do_not_overrule_speech(contrary, clips, tmp_path):
    contrary.model.config.skills = ["speech"]
    (tmp_path / "said.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nred\n")
    subtitled = contrary(clips / "red.mp4", subtitles=tmp_path / "said.srt")
    contrary.model.config.detail_rerank = 0
    assert subtitled == contrary(clips / "red.mp4", subtitles=tmp_path / "said.srt", num_beams=8)


def test_more_captions_than_beams_are_refused(contrary, clips):
    with pytest.raises(ValueError, match="num_beams"):
        contrary(clips / "red.mp4", num_beams=2, num_return_sequences=3)


def test_more_beams_are_only_a_default(contrary):
    assert detail_options(contrary.model, {}) == {"num_beams": 8}
    assert detail_options(contrary.model, {"num_beams": 2}) == {"num_beams": 2}
    assert detail_options(contrary.model, {"generation_config": GenerationConfig(top_k=4)})["num_beams"] == 8
    assert detail_options(contrary.model, {"generation_config": GenerationConfig(num_beams=2)})["num_beams"] == 2
    contrary.model.generation_config.num_beams = 1
    assert detail_options(contrary.model, {}) == {}


@pytest.mark.parametrize(("flags", "beams"), [([], 8), (["--num-beams", "3"], 3), (["--style", "concise"], 3)])
def test_rows_record_the_beams_that_were_searched(folder, clips, capsys, flags, beams):
    assert main(["caption", str(clips / "red.mp4"), "--model", folder, "--format", "jsonl", *flags]) == 0
    assert f"beams={beams}" in json.loads(capsys.readouterr().out)["settings"]


def test_origins_are_found_only_before_people():
    assert all(
        map(
            names_race_or_nationality,
            ["An Asian man waves.", "two black women", "An African American singer", "an Indian young chef"],
        )
    )
    assert not any(map(names_race_or_nationality, ["A man in a black shirt.", "Chinese food", "a white mannequin"]))
