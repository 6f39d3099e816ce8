import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from media import write_video
from PIL import ImageColor
from tiny import colour_frames
from torch.nn.functional import normalize

from video_captioning.grounding.boxes import Box, Evidence, GroundedPhrase
from video_captioning.grounding.contact_sheet import COLOURS, MAX_PANELS, WIDTH, Panel, draw_sheet
from video_captioning.model.features import pad_frames
from video_captioning.reader import SampledVideo
from video_captioning.text.phrases import Phrase

TALLEST_PANEL = 1900


def make_panel(caption="A dog", frames=2, words=1, size=(640, 480), box=None):
    video = SampledVideo(np.zeros((frames, 8, 8, 3), np.uint8), tuple(range(frames)), frames, *size)
    region = GroundedPhrase(caption, 0, 0.9, box or Box(0, 0, *size))
    evidence = Evidence(Phrase(caption, 0, (), ""), 0, torch.eye(4), 0.9, region)
    return Panel(caption, "", video, [1 / frames] * frames, video, [evidence] * words)


def where(sheet, colour):
    return (np.asarray(sheet) == colour).all(axis=-1)


@settings(max_examples=8)
@given(
    st.sampled_from(["", "A dog", "word " * 200, "w" * 150, "犬が\n走る"]),
    st.integers(1, 256),
    st.integers(0, 30),
    st.sampled_from([(1, 1), (4000, 2), (2, 4000), (1080, 1920)]),
)
def test_the_size_is_bounded(caption, frames, words, size):
    sheet = draw_sheet([make_panel(caption, frames, words, size)])
    assert sheet.width == WIDTH and sheet.height < TALLEST_PANEL


def test_a_box_is_drawn_where_it_lies():
    left, right = (draw_sheet([make_panel(box=Box(x, 0, x + 320, 480))]) for x in (0, 320))
    moved = where(right, ImageColor.getrgb(COLOURS[0])) & ~where(left, ImageColor.getrgb(COLOURS[0]))
    frame_columns = np.flatnonzero(where(left, (0, 0, 0))[:, : WIDTH // 4 + 10].any(axis=0))
    assert np.flatnonzero(moved.any(axis=0))[0] == pytest.approx(frame_columns.mean(), abs=6)


def test_a_clip_gets_a_sheet_of_its_frames(captioner):
    (plain,), (result,) = (captioner(colour_frames("blue"), return_contact_sheet=wanted) for wanted in (False, True))
    assert where(result.pop("contact_sheet"), colour_frames("blue")[0, 0, 0]).mean() > 0.1
    assert result == plain


def test_a_long_video_gets_one_sheet_of_its_longest_events(captioner, tmp_path):
    colours = ["red", "green"] * (MAX_PANELS // 2)
    frames = np.concatenate([colour_frames("blue", 3), *(colour_frames(colour, 6) for colour in colours)])
    path = write_video(tmp_path / "long.mp4", frames, 1)
    (result,) = captioner(path, return_timestamps=True, return_contact_sheet=True)
    assert len(result["chunks"]) > MAX_PANELS and "regions" not in result
    assert all(chunk.keys() == {"timestamp", "text", "score"} for chunk in result["chunks"])
    pixels = np.asarray(result["contact_sheet"]).astype(int)
    shown = [(np.abs(pixels - colour_frames(name)[0, 0, 0]).max(axis=-1) < 15).any() for name in ("red", "blue")]
    assert shown == [True, False]


def test_frame_attention_is_what_the_model_computes(captioner):
    fusion, lengths = captioner.model.fusion, (3, 1)
    torch.manual_seed(0)
    frames, mask = pad_frames([normalize(torch.randn(length, 32), dim=-1) for length in lengths])
    (layer,), calls = fusion.temporal, []
    with layer.multihead_attn.register_forward_hook(lambda _, *call: calls.append(call), with_kwargs=True):
        fusion(frames, mask)
    ((args, options, _),) = calls
    weights = layer.multihead_attn(*args, **options | {"need_weights": True})[1].mean(dim=1)
    first, second, third, early, late = weights[0].tolist()
    expected = [[first + early / 2, second + early / 2 + late / 2, third + late / 2], [1, 0, 0]]
    torch.testing.assert_close(fusion.frame_attention(frames, mask), torch.tensor(expected))
