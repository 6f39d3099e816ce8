import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import CAPTIONS, MODEL_SIZES, colour_frames
from torch.nn.functional import cross_entropy, normalize
from transformers.utils import find_labels

from video_captioning import VideoCaptioningConfig, VideoCaptioningModel
from video_captioning.model.features import center, encode_frames, pad_frames
from video_captioning.model.fusion import FusionAttention
from video_captioning.tokens import CONTROL_TOKENS
from video_captioning.training.new_model import build_model

SWITCHES = ["use_spatial_attention", "use_channel_attention", "use_temporal_attention", "use_motion"]


def random_embeds(*shape):
    return normalize(torch.randn(*shape, 32), dim=-1)


def test_loss_is_the_cross_entropy_of_the_logits(captioner):
    inputs = captioner.processor([colour_frames("red"), colour_frames("blue", 2)], ["A blue light", CAPTIONS["blue"]])
    loss = captioner.model(**inputs).loss
    labels = inputs.pop("labels")
    logits = captioner.model(**inputs).logits
    torch.testing.assert_close(loss, cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten()))


def test_words_outside_the_output_head_still_have_a_finite_loss(captioner):
    assert captioner.model(**captioner.processor(colour_frames("red"), "zebra")).loss.isfinite()


def test_the_stock_trainer_finds_the_labels():
    assert find_labels(VideoCaptioningModel) == ["labels"]


def test_only_the_backbones_are_frozen(backbones):
    model, processor = build_model(backbones)
    model(**processor(colour_frames("red"), CAPTIONS["red"])).loss.backward()
    trained = {name for name, parameter in model.named_parameters() if parameter.grad is not None}
    assert {name.split(".")[0] for name in trained} == {"fusion", "tagger", "vocabulary", "language_model"}
    assert all("lora_" in name for name in trained if name.startswith("language_model"))


@pytest.mark.parametrize(
    "search", [{"num_beams": 1}, {"num_beams": 3}, {"num_beams": 1, "do_sample": True, "top_k": 1}]
)
def test_generate(captioner, search):
    inputs = captioner.processor([colour_frames(name) for name in CAPTIONS])
    assert captioner.processor.decode_captions(captioner.model.generate(**inputs, **search)) == list(CAPTIONS.values())


def test_text_that_spells_a_control_token_stays_text(captioner):
    (ids,) = captioner.processor.target_ids(["a <|video|> and <|endoftext|> sign"])
    assert max(ids) < captioner.model.config.video_token_id
    assert ids.count(captioner.tokenizer.eos_token_id) == 1


def test_every_control_token_has_an_embedding(captioner):
    config = captioner.model.config
    ids = captioner.tokenizer.convert_tokens_to_ids(list(CONTROL_TOKENS))
    assert ids == list(range(config.video_token_id, config.vocab_size))


def test_a_region_that_covers_the_frame_is_the_frame(captioner):
    seen = encode_frames(captioner.model.vision_model, torch.randn(2, 3, 32, 32), grid=1)
    frames, regions = seen.frames, seen.regions
    torch.testing.assert_close(regions[:, 0], frames)


@pytest.mark.parametrize("switched_off", [None, *SWITCHES])
@given(lengths=st.lists(st.integers(1, 6), min_size=2, max_size=3))
def test_padding_never_changes_the_fused_features(captioner, switched_off, lengths):
    torch.manual_seed(0)
    backbones = {name: getattr(captioner.model.config, name).to_dict() for name in ("vision_config", "text_config")}
    switches = {name: name != switched_off for name in SWITCHES}
    fusion = FusionAttention(VideoCaptioningConfig(**backbones, **MODEL_SIZES, **switches)).eval()
    if switches["use_spatial_attention"]:
        torch.nn.init.ones_(fusion.spatial.gain)
    frames, regions = [random_embeds(length) for length in lengths], [random_embeds(length, 4) for length in lengths]
    together = fusion(*pad_frames(frames), pad_frames(regions)[0])
    alone = [fusion(*pad_frames([video]), cells[None]) for video, cells in zip(frames, regions, strict=True)]
    torch.testing.assert_close(together, torch.cat(alone))


def test_spatial_attention_starts_at_zero_and_ignores_missing_regions(backbones, captioner):
    video, regions = pad_frames([random_embeds(3)]), random_embeds(1, 3, 4)
    new, trained = build_model(backbones)[0].fusion.eval(), captioner.model.fusion
    assert torch.equal(new(*video, regions), new(*video))
    assert torch.equal(trained(*video, torch.zeros_like(regions)), trained(*video))
    assert not torch.equal(trained(*video, regions), trained(*video))


@pytest.mark.parametrize(("use_motion", "accuracy"), [(True, 1.0), (False, 0.5)])
def test_the_motion_stream_tells_direction(backbones, use_motion, accuracy):
    """Without temporal attention the frames are averaged, so only the motion stream can see their order."""
    torch.manual_seed(0)
    model, processor = build_model(backbones | {"use_motion": use_motion, "use_temporal_attention": False})
    rising = np.zeros((16, 4, 32, 32, 3), np.uint8)
    for clip, shade in zip(rising, np.random.default_rng(0).integers(150, 256, len(rising)), strict=True):
        for index, frame in enumerate(clip):
            frame[24 - 8 * index :] = shade
    embeds = encode_frames(model.vision_model, processor.to_pixels(rising.reshape(-1, 32, 32, 3)), grid=1).frames
    forwards = center(embeds, normalize(embeds).mean(dim=0)).view(16, 4, -1)

    def direction_logits(clips):
        return model.fusion(*pad_frames([*clips, *clips.flip(1)]))[:, 0, :2]

    is_reversed = torch.arange(16) // 8
    optimizer = torch.optim.Adam(model.fusion.parameters(), lr=0.003)
    for _ in range(100):
        optimizer.zero_grad()
        cross_entropy(direction_logits(forwards[:8]), is_reversed).backward()
        optimizer.step()
    model.eval()
    assert (direction_logits(forwards[8:]).argmax(dim=1) == is_reversed).float().mean() == accuracy


def test_a_checkpoint_from_a_newer_release_is_refused():
    with pytest.raises(ValueError, match="format version 99"):
        VideoCaptioningConfig(format_version=99)
