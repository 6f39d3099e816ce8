import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import CAPTIONS, colour_frames
from transformers import LogitsProcessorList

from video_captioning.generation.rules import CaptionRules, word_families
from video_captioning.model.caption_search import can_search

STOCK = {"return_dict_in_generate": True}  # an option that only the loops of transformers honour


@pytest.fixture(scope="module")
def unsure(captioner):
    """A model that can say anything and often ends early, so that searches branch, and finish at different steps."""
    torch.manual_seed(0)
    model = copy.deepcopy(captioner.model)
    model.vocabulary.speakable[: model.config.video_token_id : 9] = True
    with torch.no_grad():
        model.language_model.ln_f.weight *= 0.4
        model.vocabulary.output_bias.normal_(std=0.5)[model.generation_config.eos_token_id] = 1.5
        inputs = captioner.processor([colour_frames(name) for name in CAPTIONS])
        video = model.get_video_features(inputs.pop("pixel_values"), inputs.pop("frame_mask"))
    return model, {**inputs, "video_features": video}


@given(
    num_beams=st.integers(1, 4),
    returned=st.integers(1, 4),
    length_penalty=st.sampled_from([0.0, 1.0, 2.0]),
    early_stopping=st.sampled_from([False, True, "never"]),
    lengths=st.tuples(st.integers(1, 12), st.integers(1, 12)).map(sorted),
    ngram_size=st.integers(0, 3),
    with_rules=st.booleans(),
)
def test_searches_find_what_the_stock_loops_find(
    captioner, unsure, num_beams, returned, length_penalty, early_stopping, lengths, ngram_size, with_rules
):
    model, inputs = unsure
    options = {"num_beams": num_beams, "num_return_sequences": min(returned, num_beams)}
    options |= {"min_new_tokens": lengths[0], "max_new_tokens": lengths[1], "no_repeat_ngram_size": ngram_size}
    if num_beams > 1:
        options |= {"length_penalty": length_penalty, "early_stopping": early_stopping}
    if with_rules:
        bias = -torch.rand(len(CAPTIONS), model.config.vocab_size, generator=torch.Generator().manual_seed(0))
        rules = CaptionRules(
            inputs["input_ids"].shape[1], 2, word_families(model.tagger, captioner.processor.tokenizer), bias
        )
        options["logits_processor"] = LogitsProcessorList([rules])
    assert can_search(model.generation_config.to_diff_dict() | options, model.vocabulary.speakable)

    sequences, confidence = model.generate_with_confidence(**inputs, **options)
    assert sequences.tolist() == model.generate(**inputs, **options, **STOCK).sequences.tolist()
    torch.testing.assert_close(confidence, model.confidence(sequences, inputs["video_features"]))


def test_samples_follow_the_distribution_of_the_stock_loop(unsure):
    torch.manual_seed(0)
    model, inputs = unsure
    options = {"do_sample": True, "num_beams": 1, "top_k": 5, "temperature": 2.0, "max_new_tokens": 2}
    expected = model.generate(**inputs, **options, **STOCK, output_scores=True).scores[0].softmax(dim=-1)
    first_tokens = model.generate(**inputs, **options, num_return_sequences=1000)[:, -2].view(len(CAPTIONS), -1)
    shares = torch.stack([tokens.bincount(minlength=expected.shape[1]) for tokens in first_tokens]) / 1000
    assert torch.equal(shares > 0, expected > 0)
    torch.testing.assert_close(shares, expected, atol=0.05, rtol=0)


def test_samples_keep_their_own_history_when_others_finish(unsure):
    torch.manual_seed(0)
    model, inputs = unsure
    options = {"do_sample": True, "num_beams": 1, "num_return_sequences": 6}
    sequences, confidence = model.generate_with_confidence(**inputs, **options)
    assert (sequences == model.generation_config.eos_token_id).sum(dim=1).unique().numel() > 3
    torch.testing.assert_close(confidence, model.confidence(sequences, inputs["video_features"]))


def test_any_logits_processor_sees_real_token_ids(captioner):
    (red,), (blue,) = captioner.processor.word_ids(["red", "blue"])

    def swap_colours(input_ids, scores):
        assert input_ids[0, 0] == captioner.model.config.video_token_id
        return scores.index_copy(1, torch.tensor([red, blue]), scores[:, [blue, red]])

    assert captioner(colour_frames("red"), logits_processor=[swap_colours])[0]["generated_text"] == CAPTIONS["blue"]
    assert "red" not in captioner(colour_frames("red"), bad_words_ids=[[red]])[0]["generated_text"]


def test_a_search_under_autocast_agrees_and_leaves_the_model_alone(captioner):
    model, inputs = captioner.model, captioner.processor([colour_frames(name) for name in CAPTIONS])
    before = copy.deepcopy(model.state_dict())
    with torch.autocast("cpu", torch.bfloat16):
        assert captioner.processor.decode_captions(model.generate(**inputs)) == list(CAPTIONS.values())
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
