import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import frame_numbers, numbered_frames, write_video

from video_captioning.reader import open_video, packets, read_video
from video_captioning.reader.read_ahead import read_ahead
from video_captioning.reader.video import sample_near_keyframes

SIZE = (64, 48)


def write_clip(path, keyframe_interval, count=100):
    options = {"x264-params": f"keyint={keyframe_interval}:scenecut=0"}
    return write_video(path, numbered_frames(count), codec_options=options)


def sampled_numbers(path):
    with open_video(path) as opened:
        video = sample_near_keyframes(opened, 4, SIZE)
    numbers = frame_numbers(video.frames)
    assert video.timestamps == pytest.approx([number / 10 for number in numbers])
    return numbers


@pytest.mark.parametrize(
    ("keyframe_interval", "count", "expected"),
    [(10, 100, [10, 40, 60, 90]), (40, 100, [12, 40, 62, 80]), (250, 100, [12, 37, 62, 87]), (2, 3, [0, 1, 2])],
)
def test_a_large_video_is_sampled_at_nearby_keyframes(tmp_path, monkeypatch, keyframe_interval, count, expected):
    monkeypatch.setattr(packets, "LARGE_FRAME_PIXELS", 0)
    assert sampled_numbers(write_clip(tmp_path / "clip.mp4", keyframe_interval, count)) == expected


def test_a_small_video_is_sampled_at_its_midpoints(tmp_path):
    assert sampled_numbers(write_clip(tmp_path / "clip.mp4", 10)) == [12, 37, 62, 87]


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_frame_threads_decode_the_same_pictures(tmp_path, monkeypatch, codec):
    path = write_video(tmp_path / "clip.mp4", numbered_frames(60), codec=codec, codec_options={"g": "25"})
    alone = read_video(path, 7)
    monkeypatch.setattr(packets, "LARGE_FRAME_PIXELS", 0)
    threaded = read_video(path, 7)
    assert np.array_equal(threaded.frames, alone.frames) and threaded.timestamps == alone.timestamps


@given(names=st.lists(st.text(max_size=2), max_size=9), workers=st.integers(0, 3), ahead=st.integers(1, 4))
def test_reading_ahead_keeps_the_order_and_its_distance(names, workers, ahead):
    started = []
    for done, result in enumerate(read_ahead(lambda name: started.append(name) or [name], names, workers, ahead)):
        assert result == [names[done]] and len(started) <= done + 1 + ahead
    assert len(started) == len(names)


def test_an_error_comes_at_its_place():
    results = read_ahead(int, ["1", "two", "3"], 2, 2)
    assert next(results) == 1
    with pytest.raises(ValueError, match="two"):
        next(results)


@pytest.mark.parametrize(("workers", "in_threads"), [(0, False), (2, True)])
def test_the_pipeline_reads_a_list_in_worker_threads(captioner, clips, monkeypatch, workers, in_threads):
    threads, preprocess = set(), captioner.preprocess

    def noted(video, request):
        threads.add(threading.current_thread())
        return preprocess(video, request)

    monkeypatch.setattr(captioner, "preprocess", noted)
    with (clips / "red.mp4").open("rb") as file:
        results = captioner([clips / "red.mp4", file, file], num_workers=workers)
    assert results[0] == results[1] == results[2]
    assert (threading.current_thread() not in threads) == in_threads
