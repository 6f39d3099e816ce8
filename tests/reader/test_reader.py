"""Sampling and timing: the reader's shortcuts must give what a plain decode of everything gives."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import accumulate
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import frame_numbers, numbered_frames, write_video

from video_captioning.reader import VideoError, decoding, open_video, read_video
from video_captioning.reader.timeline import Timeline

COUNT, FPS = 60, 25
B_FRAMES = {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0"}
OPEN_GOP = {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
MPEG_B_FRAMES = {"g": "12", "bf": "2", "sc_threshold": "1000000000"}
X265 = "keyint=12:scenecut=0:bframes=3:b-adapt=0:log-level=none:pools=none"
ENCODINGS = {
    "b-frames.mp4": {"codec_options": B_FRAMES},
    "open-gop.mp4": {"codec_options": OPEN_GOP},
    "gradual-refresh.mp4": {"codec_options": {"x264-params": "keyint=12:intra-refresh=1"}},
    "interlaced.mp4": {"codec_options": {"x264-params": "keyint=12:tff=1"}, "frames": (64, 64)},
    "fragmented.mp4": {"codec_options": B_FRAMES, "container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "hevc.mp4": {"codec": "libx265", "codec_options": {"x265-params": X265}},
    "hevc-layers.mp4": {"codec": "libx265", "codec_options": {"x265-params": X265 + ":temporal-layers=3"}},
    "open-gop.mkv": {"codec_options": OPEN_GOP, "sound_seconds": 4},
    "vp9.webm": {"codec_options": {"g": "12", "cpu-used": "8"}},
    "live.webm": {"codec_options": {"g": "12", "cpu-used": "8"}, "container_options": {"live": "1"}},
    "h264.ts": {"codec_options": OPEN_GOP, "sound_seconds": 2},
    "h264.flv": {"codec_options": B_FRAMES},
    "mpeg2.mpg": {"codec_options": MPEG_B_FRAMES},
    "mpeg2.mxf": {"codec_options": MPEG_B_FRAMES},
    "mpeg4.avi": {"codec_options": MPEG_B_FRAMES},
    "h264.avi": {"codec": "libx264", "codec_options": B_FRAMES},
    "h264-no-b-frames.avi": {"codec": "libx264", "codec_options": {"g": "12", "bf": "0"}},
    "mjpeg.avi": {"codec": "mjpeg"},
    "wmv2.wmv": {"codec_options": {"g": "12"}},
    "vp8.ogv": {"codec_options": {"g": "12"}},
    "raw.h264": {"codec_options": B_FRAMES},
    "raw-no-b-frames.h264": {"codec_options": {"g": "12", "bf": "0"}},
    "animation.gif": {},
    "animation.apng": {},
}


def decode_everything(path):
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24", threads=1) for frame in container.decode(video=0)])


def midpoint_indices(count, num_frames):
    return sorted({(2 * index + 1) * count // (2 * num_frames) for index in range(num_frames)})


def remux(source, target, first_packet=0, shift_seconds=0.0, **options):
    """Copy the video packets without decoding them, as a lossless trim does."""
    with av.open(str(source)) as reader, av.open(str(target), "w", container_options=options) as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        for packet in [packet for packet in reader.demux(video=0) if packet.size][first_packet:]:
            shift = round(shift_seconds / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
            writer.mux(packet)
    return target


@pytest.fixture(scope="module", params=ENCODINGS)
def encoded(request, tmp_path_factory):
    options = dict(ENCODINGS[request.param])
    frames = numbered_frames(COUNT, *options.pop("frames", ()))
    path = write_video(tmp_path_factory.mktemp("video") / request.param, frames, FPS, **options)
    return path, decode_everything(path)


@pytest.fixture
def decoded_frames(monkeypatch):
    """Collects the index of every frame that the decoder produces."""
    indices = []
    decode = decoding.FileClip._decode

    def recording_decode(*arguments):
        for index, frame in decode(*arguments):
            indices.append(index)
            yield index, frame

    monkeypatch.setattr(decoding.FileClip, "_decode", recording_decode)
    return indices


@pytest.mark.parametrize("num_frames", [1, 2, 7, 23, COUNT, 100])
def test_sampling_equals_a_full_decode(encoded, num_frames):
    path, everything = encoded
    expected = midpoint_indices(COUNT, num_frames)

    video = read_video(path, num_frames)

    assert frame_numbers(video.frames) == expected
    np.testing.assert_array_equal(video.frames, everything[expected])
    assert video.timestamps == pytest.approx([index / FPS for index in expected])
    assert video.duration == pytest.approx(COUNT / FPS)


@given(
    gaps=st.lists(st.integers(2, 3000), min_size=2, max_size=30),
    start=st.sampled_from([0, 8000]),
    keyframe_interval=st.integers(1, 12),
    b_frames=st.integers(0, 3),
    open_gop=st.booleans(),
    suffix=st.sampled_from([".mp4", ".mkv", ".ts", ".flv"]),
    num_frames=st.integers(1, 12),
)
def test_variable_rate_video_is_sampled_by_time(
    tmp_path_factory, gaps, start, keyframe_interval, b_frames, open_gop, suffix, num_frames
):
    starts = list(accumulate(gaps, initial=0))
    settings = f"keyint={keyframe_interval}:bframes={b_frames}:b-adapt=0:scenecut=0:open-gop={int(open_gop)}"
    path = write_video(
        tmp_path_factory.mktemp("video") / f"clip{suffix}",
        numbered_frames(len(starts)),
        milliseconds=[start + time for time in starts],
        codec_options={"x264-params": settings},
    )

    video = read_video(path, num_frames)

    duration = round(video.duration * 1000, 3)
    midpoints = [(index + 0.5) * duration / num_frames for index in range(num_frames)]
    on_screen = {sum(time <= midpoint + 1e-6 for time in starts) - 1 for midpoint in midpoints}
    expected = sorted(on_screen) if len(starts) > num_frames else list(range(len(starts)))
    np.testing.assert_array_equal(video.frames, decode_everything(path)[expected])
    assert video.timestamps == pytest.approx([starts[index] / 1000 for index in expected])
    assert starts[-1] < duration <= starts[-1] + max(*gaps, 100)


@given(st.lists(st.integers(1, 10_000), min_size=1, max_size=50), st.integers(1, 60))
def test_spread_picks_distinct_frames_in_order(lengths, num_frames):
    *starts, duration = (time / 1000 for time in accumulate(lengths, initial=0))

    indices = Timeline(starts, duration).spread(num_frames)

    assert indices == sorted(set(indices))
    assert 1 <= len(indices) <= num_frames
    assert indices[0] >= 0 and indices[-1] < len(starts)
    assert len(starts) > num_frames or len(indices) == len(starts)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv"])
def test_only_needed_frames_are_decoded(tmp_path, decoded_frames, suffix):
    path = write_video(tmp_path / f"long{suffix}", numbered_frames(240), FPS, codec_options=B_FRAMES)

    assert frame_numbers(read_video(path, 3).frames) == [40, 120, 200]
    # The keyframes are 36, 120 and 192, and only every other frame after them is a reference.
    assert set(decoded_frames) <= {36, 38, 40, 120, 192, 194, 196, 198, 200}


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_wrongly_marked_keyframes_fall_back_to_a_full_decode(tmp_path, codec):
    options = {"codec": codec, "codec_options": {"g": "99", "bf": "0"}}
    path = write_video(tmp_path / "clip.mov", numbered_frames(COUNT), FPS, **options)
    everything = decode_everything(path)
    path.write_bytes(path.read_bytes().replace(b"stss", b"free"))  # Without this table, every frame counts as one.

    np.testing.assert_array_equal(read_video(path, 3).frames, everything[[10, 30, 50]])


def test_stream_copy_trim_hides_the_frames_before_its_start(tmp_path):
    source = write_video(tmp_path / "source.mp4", numbered_frames(COUNT), FPS, codec_options=B_FRAMES)
    trimmed = remux(source, tmp_path / "trimmed.mp4", first_packet=12, shift_seconds=-20 / FPS)

    video = read_video(trimmed, 100)

    assert frame_numbers(video.frames) == list(range(20, COUNT))
    assert (video.timestamps[0], video.duration) == pytest.approx((0, 40 / FPS))
    assert frame_numbers(read_video(trimmed, 2).frames) == [30, 50]


def test_recording_that_begins_between_keyframes_starts_at_the_first(tmp_path):
    source = write_video(tmp_path / "source.ts", numbered_frames(COUNT), FPS, codec_options=B_FRAMES)

    video = read_video(remux(source, tmp_path / "late.ts", first_packet=5), 100)

    assert frame_numbers(video.frames) == list(range(12, COUNT))


def test_joined_transport_streams_play_one_after_the_other(tmp_path):
    frames = numbered_frames(COUNT)
    halves = [write_video(tmp_path / f"{start}.ts", frames[start : start + 30], FPS) for start in (0, 30)]

    video = read_video(b"".join(half.read_bytes() for half in halves), 6)

    assert frame_numbers(video.frames) == [5, 15, 25, 35, 45, 55]
    assert video.duration == pytest.approx(COUNT / FPS)


def test_picture_that_starts_after_the_sound_keeps_the_players_clock(tmp_path):
    times = range(2000, 3000, 100)
    path = write_video(tmp_path / "late.mkv", numbered_frames(10), milliseconds=times, sound_seconds=3)

    video = read_video(path, 2)

    assert frame_numbers(video.frames) == [2, 7]
    assert (*video.timestamps, video.duration) == pytest.approx((2.2, 2.7, 3.0), abs=0.03)


def test_one_frame_and_fractional_rate(tmp_path):
    single = read_video(write_video(tmp_path / "one.mp4", numbered_frames(1), fps=2), 8)
    ntsc = read_video(write_video(tmp_path / "ntsc.mp4", numbered_frames(30), fps=Fraction(30000, 1001)), 1)

    assert (single.frames.shape, single.timestamps, single.duration) == ((1, 48, 64, 3), (0.0,), 0.5)
    assert (*ntsc.timestamps, ntsc.duration) == pytest.approx((0.5005, 1.001))


def test_threads_read_independently(tmp_path):
    path = write_video(tmp_path / "clip.mp4", numbered_frames(COUNT), FPS, codec_options=B_FRAMES)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda count: frame_numbers(read_video(path, count, (32, 32)).frames), range(1, 13)))

    assert results == [midpoint_indices(COUNT, count) for count in range(1, 13)]


@pytest.mark.parametrize(
    ("num_frames", "size", "message"),
    [(0, None, "num_frames"), (2.5, None, "num_frames"), (1, 224, "size"), (1, (0, 8), "size")],
)
def test_invalid_arguments(num_frames, size, message):
    with pytest.raises(ValueError, match=f"{message} must be"):
        read_video(numbered_frames(2), num_frames, size)


@pytest.mark.skipif("VIDEO_CAPTIONING_DATA" not in os.environ, reason="VIDEO_CAPTIONING_DATA is not set")
def test_files_from_other_encoders():
    folder = Path(os.environ["VIDEO_CAPTIONING_DATA"]) / "formats"
    for name, expected in json.loads((folder / "index.json").read_text()).items():
        if expected["video"] != "ok":
            with pytest.raises(VideoError, match="no video stream"):
                read_video(folder / name, 2)
            continue
        video = read_video(folder / name, 2)
        assert video.frames.shape == (min(expected["frames"], 2), expected["height"], expected["width"], 3), name
        assert video.duration == pytest.approx(expected["duration"], abs=0.04), name


@pytest.mark.parametrize("suffix", [".mp4", ".ts", ".gif"])
def test_one_opened_video_serves_several_passes(tmp_path, suffix):
    with open_video(write_video(tmp_path / f"clip{suffix}", numbered_frames(60))) as video:
        assert video.duration == pytest.approx(6)
        assert frame_numbers(video.sample(2, start=2, end=4).frames) == [25, 35]
        video.file.seek(7)
        assert frame_numbers(video.frames_at([5.55, 4.0, 4.01]).frames) == [40, 55]
        assert frame_numbers(video.sample(8, start=0.1, end=0.3).frames) == [1, 2]
        assert frame_numbers(video.sample(2, start=9, end=12).frames) == [59]


def test_the_callers_own_errors_are_not_blamed_on_the_video():
    with pytest.raises(FileNotFoundError), open_video(numbered_frames(2)) as video:
        assert video.file is None
        raise FileNotFoundError("subtitles.srt")
