import io
import pickle
from contextlib import closing

import numpy as np
import pytest
import torch
from media import SOUND_RATE, numbered_frames, write_video
from sounds import music, needs_espeak, noise, silence, speak, tone

from video_captioning.model.voice_detector import load_voice_detector, voiced_spans
from video_captioning.reader import VideoError, open_video
from video_captioning.reader.sound import SAMPLE_RATE, SoundTrack
from video_captioning.speech import Transcriber


def video_with(path, sound, first_frame=0):
    milliseconds = [round(1000 * (first_frame + second)) for second in range(4)]
    return write_video(path, numbered_frames(4), fps=1, milliseconds=milliseconds, sound=sound)


def audible_spans(content, seconds=1.5):
    """The start and end of each stretch that the track gives."""
    spans, after = [], 0.0
    with closing(SoundTrack(io.BytesIO(content))) as track:
        while window := track.next_audible(after, seconds):
            start, samples = window
            assert len(samples) <= seconds * SAMPLE_RATE
            spans += [start, start + len(samples) / SAMPLE_RATE]
            after = start + seconds
    return spans


def transcribe(transcriber, video):
    with open_video(video) as opened:
        return transcriber.transcribe(opened.file)


@pytest.fixture(scope="module")
def without_whisper():
    return Transcriber("nobody/no-such-model", local_files_only=True)


@pytest.fixture(scope="module")
def transcriber():
    return Transcriber()


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm", ".ts"])
@pytest.mark.parametrize(("first_frame", "sound_start", "heard_at"), [(0, 0, 1), (0, 2, 3), (2, 0, 1), (7, 7, 1)])
def test_sound_is_on_the_clock_of_the_frames(tmp_path, suffix, first_frame, sound_start, heard_at):
    sound = {sound_start: np.concatenate([silence(1), tone(0.5), silence(0.5)])}
    video = video_with(tmp_path / f"a{suffix}", sound, first_frame)
    assert audible_spans(video.read_bytes()) == pytest.approx([heard_at, heard_at + 0.5], abs=0.12)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm", ".ts"])
def test_the_clocks_agree_when_the_picture_starts_long_after_the_sound(tmp_path, suffix):
    video = video_with(tmp_path / f"a{suffix}", {0: np.concatenate([silence(10), tone(0.5), silence(2)])}, 9)
    with open_video(video) as opened:
        assert opened.timeline.starts == pytest.approx([9, 10, 11, 12], abs=0.12)
    assert audible_spans(video.read_bytes()) == pytest.approx([10, 10.5], abs=0.12)


def test_a_hole_in_the_sound_keeps_its_length_and_costs_nothing(tmp_path):
    video = video_with(tmp_path / "a.webm", {0: tone(1), 36_000: tone(1)})
    assert audible_spans(video.read_bytes()) == pytest.approx([0, 1, 36_000, 36_001], abs=0.12)


def test_joined_recordings_play_on(tmp_path):
    part = video_with(tmp_path / "a.ts", {0: np.concatenate([silence(1), tone(0.5), silence(2.5)])}).read_bytes()
    assert audible_spans(part + part) == pytest.approx([1, 1.5, 5, 5.5], abs=0.15)


def test_stretches_follow_each_other_without_loss(tmp_path):
    spans = audible_spans(video_with(tmp_path / "a.mp4", {0: tone(4)}).read_bytes())
    assert spans == pytest.approx([0, 1.5, 1.5, 3, 3, 4], abs=0.05)


def test_a_playlist_opens_no_other_file(tmp_path, without_whisper):
    playlist = f"ffconcat version 1.0\nfile {video_with(tmp_path / 'a.mp4', {0: tone(1)})}\n"
    with pytest.raises(VideoError, match="not a video"):
        without_whisper.transcribe(io.BytesIO(playlist.encode()))


@pytest.mark.parametrize("make", [None, silence, noise, tone, music, lambda seconds: music(seconds, seed=3)])
def test_without_a_voice_there_is_no_speech_and_no_whisper(tmp_path, without_whisper, make):
    assert transcribe(without_whisper, video_with(tmp_path / "a.mp4", make and {0: make(4)})) == []


def test_a_transcriber_that_has_listened_can_be_pickled(tmp_path, without_whisper):
    video = video_with(tmp_path / "a.mp4", {0: tone(1)})
    assert transcribe(without_whisper, video) == []
    assert transcribe(pickle.loads(pickle.dumps(without_whisper)), video) == []


def test_the_voice_detector_gives_what_its_torchscript_form_gave():
    chirp = 0.3 * torch.sin(torch.arange(2300) ** 2 / 9000)
    expected = [0.15380, 0.08571, 0.03894, 0.02814, 0.02445]
    assert load_voice_detector()(chirp).tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("length", [0, 1, 512])
def test_a_moment_of_silence_has_no_voice(length):
    assert voiced_spans(torch.zeros(length)) == []


def test_frames_have_no_speech(without_whisper):
    assert transcribe(without_whisper, numbered_frames(2)) == []


@needs_espeak
def test_a_missing_whisper_is_named(tmp_path, without_whisper):
    with pytest.raises(OSError, match="nobody/no-such-model is not on this machine"):
        transcribe(without_whisper, video_with(tmp_path / "a.mp4", {0: speak("Look at the little dog.")}))


@needs_espeak
@pytest.mark.real_weights
def test_speech_over_music_is_timed_and_whole_across_windows(tmp_path, transcriber):
    sound = 0.3 * music(34)
    for second, text in ((6, "Hello and welcome to my kitchen."), (28, "Now put the water in the big red bowl.")):
        spoken = speak(text)
        sound[second * SOUND_RATE :][: len(spoken)] += spoken
    first, last = transcribe(transcriber, video_with(tmp_path / "a.webm", {1: sound}))
    assert "kitchen" in first.text and "put" in last.text and "bowl" in last.text
    assert [first.start, first.end, last.start, last.end] == pytest.approx([7, 9.2, 29, 31.6], abs=0.7)
