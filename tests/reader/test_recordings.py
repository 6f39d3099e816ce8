"""Recordings as they really come: stopped anywhere, damaged, or with a clock that jumps."""

import io
from contextlib import closing, suppress
from itertools import accumulate

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import SOUND_RATE, frame_numbers, numbered_frames, write_video

from video_captioning.reader import VideoError, decoding, open_video, packets, read_video
from video_captioning.reader.sound import SoundTrack

COUNT, FPS = 50, 25
GROUPS = {"g": "10", "bf": "0", "sc_threshold": "1000000000"}
B_FRAMES = {"x264-params": "keyint=10:scenecut=0:bframes=2:b-adapt=0"}
FAST_VP9 = {"g": "10", "cpu-used": "8"}
BEEP = 0.5 * np.sin(np.arange(SOUND_RATE // 5) / 10)
SOUND = {0: np.tile(BEEP, 10)}
# By name: the options of a recording in a format that can end anywhere.
RECORDINGS = {
    "fragments.mp4": {"codec_options": B_FRAMES, "container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "first-fragment-in-index.mp4": {"codec_options": B_FRAMES, "container_options": {"movflags": "frag_keyframe"}},
    "dash.mp4": {"codec_options": B_FRAMES, "container_options": {"movflags": "frag_keyframe+dash"}},
    "live.webm": {"codec_options": FAST_VP9, "container_options": {"live": "1"}},
    "clip.ts": {"codec_options": B_FRAMES},
    "clip.m2ts": {"codec_options": B_FRAMES},
    "clip.mpg": {"codec_options": GROUPS},
    "clip.flv": {"codec_options": B_FRAMES, "container_options": {"flvflags": "no_duration_filesize"}},
    "clip.ogv": {"codec_options": GROUPS},
    "clip.nut": {"codec_options": B_FRAMES},
    "clip.y4m": {"codec": "rawvideo", "sound": None},
    "clip.ivf": {"codec": "libvpx", "sound": None},
    "clip.h264": {"codec_options": {"g": "10", "bf": "0"}, "sound": None},
    "clip.mjpeg": {"sound": None},
}


def stored_packets(data):
    """The position, size and frame number of each video packet."""
    with av.open(io.BytesIO(data)) as container:
        found = [packet for packet in container.demux(video=0) if packet.size]
        first = found[0].pts
        return [(packet.pos, packet.size, round((packet.pts - first) * packet.time_base * FPS)) for packet in found]


def beep_times(data):
    times = []
    with closing(SoundTrack(io.BytesIO(data))) as track:
        while heard := track.next_audible(times[-1] + 0.5 if times else 0, 0.1):
            times.append(heard[0])
    return times


def beeps(seconds, *starts):
    sound = np.zeros(round(seconds * SOUND_RATE))
    for start in starts:
        sound[round(start * SOUND_RATE) :][: len(BEEP)] = BEEP
    return sound


def assert_frames_are_on_time(video):
    assert video.timestamps == pytest.approx([number / FPS for number in frame_numbers(video.frames)], abs=0.002)


@pytest.fixture(scope="module", params=RECORDINGS)
def recording(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / request.param
    return write_video(path, numbered_frames(COUNT), FPS, **{"sound": SOUND, **RECORDINGS[request.param]}).read_bytes()


@given(share=st.floats(0.6, 1))
def test_a_recording_is_read_as_far_as_it_goes(recording, share):
    data = recording[: int(len(recording) * share)]

    video = read_video(data, COUNT)

    numbers = frame_numbers(video.frames)
    whole = len(numbers) - 3  # The last few may be half there, or lack the B-frames between them.
    assert numbers[:whole] == list(range(whole)) and len(numbers) >= COUNT * share - 20
    assert video.timestamps[:whole] == pytest.approx([number / FPS for number in range(whole)], abs=0.002)
    assert video.timestamps[-1] < video.duration <= video.timestamps[-1] + 5 / FPS
    assert len(read_video(data, 3).frames) == 3
    assert beep_times(data)[:1] == pytest.approx(beep_times(recording)[:1])


@given(length=st.integers(1, 3000))
def test_a_recording_that_barely_began_is_read_or_refused_plainly(recording, length):
    with suppress(VideoError):
        assert len(read_video(recording[:length], 2).frames) >= 1


def test_a_recording_may_stop_at_any_byte_of_a_fragments_header(tmp_path):
    data = write_video(tmp_path / "a.mp4", numbered_frames(30), FPS, **RECORDINGS["dash.mp4"]).read_bytes()

    for length in range(data.rindex(b"sidx") - 4, data.rindex(b"mdat") + 5):
        with open_video(data[:length]) as video:
            assert (len(video.timeline.starts), video.duration) == (20, pytest.approx(0.8))


@pytest.mark.parametrize(("name", "container_format"), [("a.avi", "avi"), ("a.mkv", "matroska"), ("a.flv", "flv")])
def test_a_recorder_that_never_filled_in_its_header(tmp_path, name, container_format):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    pipe, path = Pipe(), write_video(tmp_path / name, numbered_frames(25), FPS, codec_options={"g": "1"})
    with av.open(str(path)) as reader, av.open(pipe, "w", container_format) as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        for packet in reader.demux():
            if packet.size:
                packet.stream = stream
                writer.mux(packet)
    data = pipe.getvalue()
    position, size, _ = stored_packets(data)[20]

    assert frame_numbers(read_video(data, 25).frames) == list(range(25))
    assert frame_numbers(read_video(data[: position + size // 2], 25).frames) == list(range(20))


def test_sound_keeps_its_place_in_a_recording_that_begins_between_keyframes(tmp_path):
    options = {"codec_options": {"x264-params": "keyint=50:scenecut=0:bframes=0"}, "sound": {0: beeps(4, 3)}}
    data = write_video(tmp_path / "a.ts", numbered_frames(100), FPS, **options).read_bytes()
    data = data[stored_packets(data)[10][0] + 77 :]

    with open_video(data) as video:
        assert frame_numbers(video.frames_at([beep_times(data)[0] + 0.06]).frames) == [pytest.approx(76, abs=1)]


def zeroed(data, *numbers):
    """The file with some frames' packets overwritten."""
    damaged = bytearray(data)
    for position, size, number in stored_packets(data):
        if number in numbers:
            damaged[position : position + size] = bytes(size)
    return bytes(damaged)


@pytest.mark.parametrize("has_frame_threads", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"codec_options": B_FRAMES}, {"codec": "mpeg4", "codec_options": GROUPS}, {"codec": "mjpeg"}],
    ids=["h264", "mpeg4", "mjpeg"],
)
def test_any_damaged_frame_is_skipped(tmp_path, monkeypatch, options, has_frame_threads):
    if has_frame_threads:
        monkeypatch.setattr(packets, "LARGE_FRAME_PIXELS", 0)
    data = write_video(tmp_path / "clip.mp4", numbered_frames(30), FPS, **options).read_bytes()
    whole = read_video(data, 30).frames

    for number in range(30):
        with open_video(zeroed(data, number)) as opened:
            near, video = opened.frames_at([number / FPS]), opened.sample(30)
        shown = dict(zip((round(time * FPS) for time in video.timestamps), video.frames, strict=True))
        assert video.duration == pytest.approx(30 / FPS) and number not in shown
        assert 0 < abs(near.timestamps[0] * FPS - number) <= 10.01
        # Frames that are predicted from the damaged one suffer with it, until the next keyframe.
        for other in (other for other in range(30) if other // 10 != number // 10 and abs(other - number) > 2):
            np.testing.assert_array_equal(shown[other], whole[other])


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.avi", "a.flv", "a.mpg"])
def test_a_blank_stretch_in_the_middle_costs_only_its_own_frames(tmp_path, name):
    options = {"container_options": {"cluster_time_limit": "200"}} if name == "a.mkv" else {}
    path = write_video(tmp_path / name, numbered_frames(COUNT), FPS, codec_options={"g": "1"}, **options)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 2048] = bytes(2048)

    numbers = frame_numbers(read_video(data, COUNT).frames)

    assert numbers[:10] + numbers[-10:] == [*range(10), *range(COUNT - 10, COUNT)]


@pytest.mark.parametrize("name", ["fragments.mp4", "first-fragment-in-index.mp4", "dash.mp4"])
@pytest.mark.parametrize("fill", [b"\0", b"\xff", b"\x17"])
def test_a_damaged_fragment_costs_only_its_own_frames(tmp_path, name, fill):
    data = write_video(tmp_path / name, numbered_frames(COUNT), FPS, **RECORDINGS[name]).read_bytes()
    header = data.rindex(b"moof", 0, stored_packets(data)[20][0]) - 4

    for start in range(header - 8, stored_packets(data)[20][0], 12):
        video = read_video(data[:start] + fill * 128 + data[start + 128 :], COUNT)
        assert video.duration == pytest.approx(2)
        assert frame_numbers(video.frames)[-20:] == list(range(30, COUNT))


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.rm", {"codec": "rv20"}), ("a.wmv", {}), ("a.flv", {"codec": "flv"})],
)
def test_a_damaged_timestamp_does_not_lengthen_the_video(tmp_path, name, options):
    data = write_video(tmp_path / name, numbered_frames(COUNT), FPS, **options).read_bytes()
    preroll, width, order = {"a.rm": (0, 4, "big"), "a.wmv": (3100, 4, "little"), "a.flv": (0, 3, "big")}[name]

    for number in (10, 25, COUNT - 2):
        stamp = (40 * number + preroll).to_bytes(width, order)
        assert stamp in data
        video = read_video(data.replace(stamp, (9_000_000).to_bytes(width, order)), 4)
        assert video.duration == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("number", [1, 2, 20, COUNT - 2, COUNT - 1])
@pytest.mark.parametrize("encoding", [GROUPS, B_FRAMES])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_pause_is_no_damage(tmp_path, name, encoding, number):
    times = [40 * index + 60_000 * (index >= number) for index in range(COUNT)]
    path = write_video(tmp_path / name, numbered_frames(COUNT), FPS, milliseconds=times, codec_options=encoding)

    with open_video(path) as video:
        assert video.timeline.starts == pytest.approx(np.divide(times, 1000))


def test_a_damaged_keyframe_does_not_cost_a_decode_from_the_start(tmp_path, monkeypatch):
    data = write_video(tmp_path / "a.mp4", numbered_frames(200), FPS, codec_options=B_FRAMES).read_bytes()
    decoded, decode = [], decoding.FileClip._decode_packet
    monkeypatch.setattr(decoding.FileClip, "_decode_packet", lambda *both: decoded.append(1) or decode(*both))

    assert len(read_video(zeroed(data, 150), 2).frames) == 2
    assert len(decoded) < 30


def test_a_video_with_nothing_but_damage_is_refused(tmp_path):
    data = write_video(tmp_path / "a.mp4", numbered_frames(30), FPS, codec_options=B_FRAMES).read_bytes()

    with pytest.raises(VideoError, match="none of its frames can be decoded"):
        read_video(zeroed(data, *range(30)), 2)


@given(starts=st.lists(st.sampled_from([0, 1, 60, 5000]), min_size=2, max_size=4), b_frames=st.booleans())
def test_picture_and_sound_play_on_together_through_every_splice(tmp_path_factory, starts, b_frames):
    path, frames, data = tmp_path_factory.mktemp("parts") / "part.ts", numbered_frames(COUNT * len(starts)), b""
    for index, start in enumerate(starts):
        times = [1000 * start + 40 * number for number in range(COUNT)]
        options = {"codec_options": B_FRAMES if b_frames and index % 2 else {"bf": "0"}, "milliseconds": times}
        sound = {start: beeps(1.5, 1)}  # It ends early, so it could not simply follow itself.
        data += write_video(path, frames[COUNT * index :][:COUNT], FPS, sound=sound, **options).read_bytes()

    video = read_video(data, 9)

    assert_frames_are_on_time(video)
    assert video.duration == pytest.approx(2 * len(starts))
    assert beep_times(data) == pytest.approx([2 * index + 1 for index in range(len(starts))], abs=0.12)


@pytest.mark.parametrize("name", ["clip.flv", "live.webm", "clip.mpg"])
def test_a_clock_that_restarts_after_a_reconnect(tmp_path, name):
    frames, options = numbered_frames(2 * COUNT), {**RECORDINGS[name], "sound": {0: beeps(2, 1)}}
    first, second = (write_video(tmp_path / name, half, FPS, **options).read_bytes() for half in np.split(frames, 2))
    media_start = {"clip.flv": 13, "live.webm": second.find(b"\x1f\x43\xb6\x75"), "clip.mpg": 0}[name]
    data = first + second[media_start:]

    for num_frames in (7, 2 * COUNT):
        video = read_video(data, num_frames)
        assert len(video.frames) == num_frames and video.duration == pytest.approx(4)
        assert_frames_are_on_time(video)
    assert beep_times(data) == pytest.approx([1, 3], abs=0.12)


@pytest.mark.parametrize(("suffix", "encoding"), [(".ts", {"g": "1"}), (".ts", B_FRAMES), (".mpg", {"g": "1"})])
def test_a_picture_that_holds_while_the_sound_goes_on(tmp_path, suffix, encoding):
    times = list(accumulate([0, *[40] * 24, 12_040, *[40] * 24]))
    options = {"codec": "libx264", "codec_options": encoding, "milliseconds": times, "sound": {0: beeps(14, 13.5)}}
    data = write_video(tmp_path / f"a{suffix}", numbered_frames(COUNT, 128, 96), FPS, **options).read_bytes()

    video = read_video(data, COUNT)

    assert (*video.timestamps, video.duration) == pytest.approx([*np.divide(times, 1000), 14])
    assert beep_times(data) == pytest.approx([13.5], abs=0.12)


def test_sound_that_drops_out_while_the_picture_goes_on(tmp_path):
    data = write_video(tmp_path / "a.ts", numbered_frames(32), 2, sound={0: BEEP, 15: BEEP}).read_bytes()

    assert beep_times(data) == pytest.approx([0, 15], abs=0.12)
