from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from media import write_video
from tiny import colour_frames
from transformers import pipeline

import video_captioning
from video_captioning.generation.steering import Steering
from video_captioning.grounding import boxes as grounding
from video_captioning.grounding.boxes import BOX_LEVEL, Grounder, find_blobs, heat_shares
from video_captioning.reader import read_video

EXAMPLES = Path(video_captioning.__file__).parent / "demo" / "examples"


@pytest.fixture(scope="module")
def bundled():
    return pipeline("video-captioning", device="cpu")


@pytest.fixture(scope="module")
def scenes():
    """A cat, a cup of coffee and a rocket."""
    return read_video(EXAMPLES / "cat-coffee-rocket.mp4", 3, (224, 224)).frames


@pytest.fixture
def sees_everything(monkeypatch):
    """A random encoder's evidence means nothing, so any is made enough, and a box takes the whole frame."""
    monkeypatch.setattr(grounding, "MIN_EVIDENCE", -2.0)
    monkeypatch.setattr(grounding, "BOX_LEVEL", -1.0)


def regions_of(captioner, caption, frames):
    model, processor = captioner.backend.model, captioner.processor
    video = processor.read(frames)
    with torch.no_grad():
        found = Grounder(model, processor.tokenizer)(caption, video, model.encode(processor.to_pixels(video.frames)))
    return {evidence.phrase.text: evidence.grounded for evidence in found if evidence.grounded}


def centre(region):
    return (region.box.xmin + region.box.xmax) / 2, (region.box.ymin + region.box.ymax) / 2


@given(arrays(np.float32, (6, 6), elements=st.floats(-1, 1, width=32)))
def test_blobs_divide_the_strong_cells_and_never_touch(evidence):
    heat = heat_shares(torch.tensor(evidence))
    blobs = torch.stack(find_blobs(heat)).float()
    assert blobs.sum(dim=0).equal((heat >= BOX_LEVEL).float())
    grown = torch.nn.functional.max_pool2d(blobs, 3, stride=1, padding=1)
    assert not (grown * (blobs.sum(dim=0) - blobs)).any()


def test_the_blob_with_most_evidence_is_first():
    heat = torch.tensor([[1.0, 0, 0.9, 0.9, 0.9]])
    assert [blob[0].tolist() for blob in find_blobs(heat)] == [[0, 0, 1, 1, 1], [1, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("options", "size"), [({}, (64, 48)), ({"rotation": 90}, (48, 64)), ({"pixel_aspect": Fraction(2)}, (128, 48))]
)
@pytest.mark.parametrize("timed", [False, True])
def test_boxes_are_in_displayed_pixels(captioner, sees_everything, tmp_path, options, size, timed):
    path = write_video(tmp_path / "clip.mp4", colour_frames("red"), **options)
    (result,) = captioner(path, return_boxes=True, return_timestamps=timed)
    (region,) = result["regions"]
    assert region.keys() == {"phrase", "timestamp", "score", "box"} and region["phrase"] == "A red light"
    assert region["box"] == {"xmin": 0, "ymin": 0, "xmax": size[0], "ymax": size[1]}


def test_a_phrase_without_support_gets_no_box(captioner, sees_everything, monkeypatch):
    monkeypatch.setattr(grounding, "MIN_EVIDENCE", 2.0)
    (plain,), (result,) = (captioner(colour_frames("red"), return_boxes=wanted) for wanted in (False, True))
    assert result == plain | {"regions": []}


def test_each_event_has_regions_inside_it(captioner, sees_everything, tmp_path):
    frames = np.concatenate([colour_frames(colour, 6) for colour in ("red", "green", "blue")])
    (result,) = captioner(write_video(tmp_path / "long.mp4", frames, 1), return_timestamps=True, return_boxes=True)
    assert len(result["chunks"]) == 3
    for chunk, region in zip(result["chunks"], result["regions"], strict=True):
        assert chunk["regions"] == [region] and region["phrase"] in chunk["text"]
        assert chunk["timestamp"][0] <= region["timestamp"] < chunk["timestamp"][1]


@pytest.mark.real_weights
def test_things_are_found_in_place_and_absent_ones_are_not(bundled, scenes):
    cat, coffee, _ = scenes
    regions = regions_of(bundled, "A cat, a cup, a bus and an elephant.", np.hstack([cat, coffee])[None])
    assert regions.keys() == {"A cat", "a cup"}
    assert centre(regions["A cat"])[0] < 224 < centre(regions["a cup"])[0]


@pytest.mark.real_weights
def test_things_are_found_in_time(bundled, scenes):
    regions = regions_of(bundled, "A rocket, a cup and a cat.", scenes)
    assert regions["a cat"].timestamp < regions["a cup"].timestamp < regions["A rocket"].timestamp


@pytest.mark.real_weights
def test_steering_weighs_against_absent_things_alone(bundled, scenes):
    model, processor = bundled.backend.model, bundled.processor
    cat, cup, bus, article, verb = (ids[0] for ids in processor.word_ids(["cat", "cup", "bus", "a", "running"]))
    with torch.no_grad():
        videos = [model.encode(processor.to_pixels(scenes[[row]])) for row in (0, 1)]
    bias = Steering(model, processor.tokenizer)(videos, spoken=[[], [bus]])
    assert bias[0, cat] == bias[1, cup] == bias[1, bus] == 0
    assert bias[1, cat] < -1 and bias[0, bus] < -1
    assert not bias[:, [article, verb]].any() and bias.max() == 0


@pytest.mark.parametrize("timed", [False, True])
def test_steering_reaches_the_decoder_unless_turned_off(captioner, clips, monkeypatch, timed):
    ((red,),) = captioner.processor.word_ids(["red"])
    against_red = torch.zeros(captioner.model.config.vocab_size).index_fill(0, torch.tensor(red), -100)
    monkeypatch.setattr(Steering, "__call__", lambda _, videos, spoken: against_red.expand(len(videos), -1))
    steered, plain = (captioner(clips / "red.mp4", return_timestamps=timed, steer=steer) for steer in (True, False))
    assert "red" in plain[0]["generated_text"] and "red" not in steered[0]["generated_text"]


def test_steering_reaches_a_sequence_of_events(captioner, clips, monkeypatch):
    ((red,),) = captioner.processor.word_ids(["red"])
    for_red = torch.zeros(captioner.model.config.vocab_size).index_fill(0, torch.tensor(red), 100)
    monkeypatch.setattr(Steering, "__call__", lambda _, videos, spoken: for_red.expand(len(videos), -1))
    monkeypatch.setattr(captioner.model.config, "skills", ["events"])
    (result,) = captioner(clips / "blue.mp4", return_timestamps=True, event_method="sequence", num_beams=1)
    assert result["chunks"][0]["text"].startswith("Red")
