import numpy as np
import pytest
from media import write_video
from sounds import music, needs_espeak, silence, speak
from tiny import CAPTIONS, colour_frames

from video_captioning import to_chapters, to_srt, to_vtt
from video_captioning.generation.writing import CaptionWriter
from video_captioning.text.subtitles import read_subtitles

SCENES = {"red": (0, 12), "green": (12, 23), "blue": (23, 40)}


def write_scenes(path, sound=None):
    frames = np.concatenate([colour_frames(name, end - start) for name, (start, end) in SCENES.items()])
    return write_video(path, frames, fps=1, sound=None if sound is None else {0: sound})


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("events") / "scenes.mp4")


@pytest.fixture
def heard(captioner, monkeypatch):
    """The speech that reaches the decoder, for each caption that it writes."""
    speech, write = [], CaptionWriter.write
    monkeypatch.setattr(captioner.model.config, "skills", ["speech"])
    monkeypatch.setattr(CaptionWriter, "write", lambda *args: speech.extend(args[3]) or write(*args))
    return speech


def test_a_video_becomes_events_subtitles_and_chapters(captioner, video, tmp_path):
    (result,) = captioner(video, return_timestamps=True)
    expected = [(*span, CAPTIONS[name]) for name, span in SCENES.items()]
    assert [(*chunk["timestamp"], chunk["text"]) for chunk in result["chunks"]] == expected
    assert all(name in result["generated_text"] for name in SCENES)
    for write in (to_srt, to_vtt):
        (tmp_path / "subtitles").write_text(write(result["chunks"]))
        assert [(cue.start, cue.end, cue.text) for cue in read_subtitles(tmp_path / "subtitles")] == expected
    assert [line.split()[0] for line in to_chapters(result["chunks"]).splitlines()] == ["0:00", "0:12", "0:23"]


@pytest.mark.parametrize("limit", [{"max_events": 2}, {"min_event_duration": 11.5}])
def test_limits_join_events(captioner, video, limit):
    assert len(captioner(video, return_timestamps=True, **limit)[0]["chunks"]) == 2


def test_each_event_hears_its_own_subtitles(captioner, video, tmp_path, heard):
    cues = [{"timestamp": (1, 4), "text": "Stop here"}, {"timestamp": (30, 32), "text": "The sea"}]
    (tmp_path / "scenes.srt").write_text(to_srt(cues))
    captioner(video, return_timestamps=True, subtitles=tmp_path / "scenes.srt")
    assert heard == ["Stop here The sea", "Stop here", "", "The sea"]


@pytest.mark.parametrize("make", [None, silence, music])
@pytest.mark.parametrize("return_timestamps", [False, True])
def test_without_a_voice_the_result_is_the_visual_one(captioner, tmp_path, heard, make, return_timestamps):
    path = write_scenes(tmp_path / "scenes.mp4", make and make(3))
    plain = captioner(path, return_timestamps=return_timestamps)
    assert captioner(path, return_timestamps=return_timestamps, use_speech=True) == plain
    assert heard and not any(heard)


@needs_espeak
@pytest.mark.real_weights
def test_a_voice_reaches_the_event_in_which_it_speaks(captioner, tmp_path, heard):
    path = write_scenes(tmp_path / "talk.mp4", np.concatenate([silence(14), speak("Welcome to my kitchen.")]))
    chunks = captioner(path, return_timestamps=True, use_speech=True)[0]["chunks"]
    assert ["kitchen" in said for said in heard] == [True, False, True, False]
    assert chunks[-1]["timestamp"] == SCENES["blue"]
