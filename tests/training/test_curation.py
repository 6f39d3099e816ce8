import pytest
import torch
from tiny import make_recipe
from transformers import pipeline

from video_captioning.text.lexicon import PACKAGED_LEXICON, read_lexicon
from video_captioning.text.words import names_race_or_nationality
from video_captioning.training.curation import as_full_sentence, without_names
from video_captioning.training.groups import Group
from video_captioning.training.judge import CaptionJudge
from video_captioning.training.mixture import Corpus, Mixture, style_pools
from video_captioning.training.recipe import Stage
from video_captioning.training.run import train


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("bill murry is playing in a pool", "a man is playing in a pool"),
        ("president Barack Obama speaks at a podium", "a man speaks at a podium"),
        ("Chris brown sings in a club", "a man sings in a club"),
        ("a reporter talks to Jennifer garner", "a reporter talks to a woman"),
        ("Donald duck is driving a car", "Donald duck is driving a car"),
        ("a clip from the Jimmy Fallon show", None),
        ("Putin and trump walk to a podium", None),
    ],
)
def test_a_real_person_is_not_named(caption, expected):
    assert without_names(caption) == expected


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A man riding a brown horse across a field.", "a man is riding a brown horse across a field"),
        ("A man and a woman sitting on a park bench.", "a man and a woman are sitting on a park bench"),
        ("A black and white dog running on the beach.", "a black and white dog is running on the beach"),
        ("A group of people playing soccer on a field.", "a group of people are playing soccer on a field"),
        ("a woman throws a frisbee to her dog in a park", "a woman throws a frisbee to her dog in a park"),
        ("A table with a cat sitting on a large plate.", None),
        ("A small kitchen with a stove and a white sink.", None),
        ("two men is playing tennis on a blue court outside", None),
        ("a car is driving while a man talks about the engine", None),
        ("a man is cutting a knife with a large knife", None),
        ("an asian woman is cooking noodles in a small kitchen", None),
        ("a man is trowing a frisbee on a sandy beach", None),
        ("a man is cooking", None),
    ],
)
def test_only_full_sentences_about_what_is_seen_are_kept(caption, expected):
    assert as_full_sentence(caption, read_lexicon(PACKAGED_LEXICON).words) == expected


def test_race_and_nationality_are_found_only_before_people():
    assert all(map(names_race_or_nationality, ["An Asian man waves.", "two black women", "an Indian young chef"]))
    assert not any(map(names_race_or_nationality, ["A man in a black shirt.", "Chinese food", "a white mannequin"]))


def test_consensus_teaches_the_concise_style_alone():
    captions = ["a dog runs", "a dog runs fast", "a dog is running", "someone filmed their pet"]
    judge = CaptionJudge([captions, ["a cat sleeps"]])
    assert style_pools(captions, judge, "consensus") == {"concise": style_pools(captions, judge)["concise"]}


def test_a_clip_that_is_played_backwards_gets_the_opposite_caption():
    class Features:
        def video(self, key):
            return torch.eye(6), None

    corpus = Corpus([Group(["A man is sitting down."], b"key")], "detailed", CaptionJudge([]))
    stage = Stage(sampling={"opposites": [["sitting down", "standing up"]], "video_noise": 0, "empty_video_rate": 0})
    examples = list(map(Mixture({"clips": corpus}, Features(), stage, 0, 30).__getitem__, range(30)))
    directions = {(item.targets[0].text, bool(item.frame_embeds.argmax(dim=1).diff()[0] > 0)) for item in examples}
    assert directions == {("A man is sitting down.", True), ("A man is standing up.", False)}


def test_unsaid_words_apply_to_a_finished_run(tmp_path, checkpoint, clips):
    for unsaid in ([], ["red"], []):
        folder = train(make_recipe(tmp_path, clips, steps=1, init_from=checkpoint, unsaid_words=unsaid))
        caption = pipeline("video-captioning", model=str(folder), device="cpu")(clips / "red.mp4")[0]["generated_text"]
        assert ("red" in caption) == (not unsaid)
