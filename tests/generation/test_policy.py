"""One policy decides how captions are written, whatever asks for them."""

from types import SimpleNamespace

import pytest
from transformers import GenerationConfig

from video_captioning import VideoCaptioningConfig
from video_captioning.generation.policy import DecodingPolicy


def resolve(style="detailed", has_checker=True, defaults=None, follows_triplet=False, **options):
    model = SimpleNamespace(
        config=VideoCaptioningConfig(num_checker_tokens=10 * has_checker, num_candidates=16),
        generation_config=GenerationConfig(num_beams=3, **defaults or {}),
    )
    return DecodingPolicy.resolve(model, style, options, follows_triplet=follows_triplet)


@pytest.mark.parametrize(
    ("request_", "draws", "beams", "checks"),
    [
        ({}, 16, 1, True),
        ({"repetition_penalty": 1.2}, 16, 1, True),
        ({"num_return_sequences": 5}, 0, 20, True),
        ({"generation_config": GenerationConfig(max_new_tokens=9)}, 16, 1, True),
        ({"num_beams": 5}, 0, 5, True),
        ({"generation_config": GenerationConfig(num_beams=2)}, 0, 2, True),
        ({"do_sample": True}, 0, 1, False),
        ({"length_penalty": 0.5}, 0, 3, False),
        ({"style": "concise"}, 0, 3, False),
        ({"has_checker": False}, 0, 3, False),
        ({"follows_triplet": True}, 0, 3, False),
    ],
)
def test_a_request_comes_to_one_search(request_, draws, beams, checks):
    policy = resolve(**request_)
    assert (policy.num_draws, policy.num_beams, policy.checks) == (draws, beams, checks)


@pytest.mark.parametrize("style", ["detailed", "concise"])
@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 1.0},
        {"length_penalty": 1},
        {"logits_processor": []},
        {"sequence_bias": None},
        {"top_p": 1},
    ],
)
def test_a_neutral_option_changes_nothing(style, options):
    assert resolve(style, **options) == resolve(style)


def test_a_neutral_value_still_turns_off_a_models_own_setting():
    assert resolve(defaults={"repetition_penalty": 1.5}, repetition_penalty=1.0).options["repetition_penalty"] == 1.0


def test_a_policy_cannot_be_changed():
    with pytest.raises(TypeError):
        resolve().options["num_beams"] = 2
