import gzip
import json

import pytest

from video_captioning.annotations.files import find_video_files
from video_captioning.annotations.timed import (
    TimedAnnotation,
    is_timed_file,
    read_annotation_sets,
    read_timed_annotations,
)
from video_captioning.text.cues import Cue
from video_captioning.text.files import TextFileError

EVENTS = [Cue(0, 4, "A door opens."), Cue(4, 10, "A café fills.")]
RECORD = {"duration": 10, "timestamps": [[4, 10], [0, 4]], "sentences": ["  A café fills.", "A door opens."]}
STEPS = [{"segment": [cue.start, cue.end], "id": 0, "sentence": cue.text} for cue in EVENTS]
TAGS = [{"timestamp": 1000 * cue.start, "tag": cue.text} for cue in EVENTS]


def write(path, *values):
    content = ("\ufeff" + "".join(json.dumps(value) + "\r\n\r\n" for value in values)).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


@pytest.mark.parametrize("name", ["a.json", "A.JSONL", "a.json.gz"])
@pytest.mark.parametrize(
    "value",
    [
        {"one": RECORD},
        {"video_id": "one", **RECORD},
        [{"id": "one", **RECORD}],
        {"database": {"one": {"duration": "10", "annotations": STEPS}}, "version": 1},
        {"id": "one", "annotations": TAGS[::-1], "duration": 10},
    ],
)
def test_every_layout_gives_the_same_timeline(tmp_path, name, value):
    path = write(tmp_path / name, value)
    assert is_timed_file(path)
    assert read_timed_annotations(path) == {"one": TimedAnnotation(10, EVENTS)}


def test_other_files_are_not_timed(tmp_path):
    captions = write(tmp_path / "a.jsonl", {"file_name": "a.mp4", "caption": 'The "timestamps" and "sentences": no'})
    assert not any(map(is_timed_file, [captions, tmp_path, tmp_path / "absent.json"]))


def test_speech_and_subset(tmp_path):
    record = RECORD | {"speech": [{"timestamp": [1, 2], "text": "Come in."}], "subset": " Validation"}
    expected = TimedAnnotation(10, EVENTS, [Cue(1, 2, "Come in.")], "validation")
    assert read_timed_annotations(write(tmp_path / "a.json", {"one": record})) == {"one": expected}


def test_vitt_estimates_the_last_end_and_keeps_every_annotator(tmp_path):
    path = write(tmp_path / "a.json", {"id": "one", "annotations": TAGS}, {"id": "one", "annotations": TAGS[1:]})
    (tmp_path / "dev_id.txt").write_text("one\n")
    first = TimedAnnotation(8, [EVENTS[0], Cue(4, 8, "A café fills.")], subset="dev")
    assert read_annotation_sets(path) == {
        "one": [first, TimedAnnotation(14, [Cue(4, 14, "A café fills.")], subset="dev")]
    }
    assert read_timed_annotations(path) == {"one": first}


def test_faulty_events_are_repaired_for_training_but_not_for_scoring(tmp_path, caplog):
    record = {"duration": 10, "timestamps": [[5, 12], [4, 3], [11, 12], [0, 1]], "sentences": ["a", "b", "c", " "]}
    path = write(tmp_path / "a.json", {"one": record})
    assert read_timed_annotations(path)["one"].events == [Cue(5, 10, "a")]
    assert "left out 3 events" in caplog.text
    assert read_annotation_sets(path)["one"][0].events[:2] == [Cue(5, 12, "a"), Cue(4, 3, "b")]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({}, "holds no videos"),
        ([7], "expected an object of videos"),
        ({"one": "A door."}, "video one: expected an object with timestamps"),
        ({"one": {"annotations": STEPS}}, "video one: 'duration' is missing"),
        ({"one": RECORD | {"duration": 0}}, "duration must be above 0"),
        ({"one": RECORD | {"sentences": ["A door."]}}, "lists of the same length"),
        ({"one": RECORD | {"sentences": ["A door.", None]}}, "must be a string, not None"),
        ({"one": RECORD | {"timestamps": [[0, 1], [2]]}}, r"must be \[start, end\]"),
        ({"one": RECORD | {"timestamps": [[0, 1], [2, "0:05"]]}}, "must be a number, not '0:05'"),
        ({"one": RECORD | {"timestamps": [[0, 1], [2, float("nan")]]}}, "must be a number, not nan"),
    ],
)
def test_errors_name_the_file_video_and_cause(tmp_path, value, message):
    with pytest.raises(TextFileError, match=rf"a\.json: .*{message}"):
        read_timed_annotations(write(tmp_path / "a.json", value))


def test_invalid_json_is_located(tmp_path):
    path = tmp_path / "a.json"
    path.write_text('{"one":\n {"duration": 10,}}')
    with pytest.raises(TextFileError, match="line 2: invalid JSON"):
        read_timed_annotations(path)


def test_videos_are_found_by_id(tmp_path):
    expected = {"v_a": "a.MKV", "b": "deep/er/v_b.webm", "c": "c.mp4", "v_c": "v_c.mp4", "d.1": "d.1.mov"}
    for name in [*expected.values(), "deep/c.mp4", "e.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert find_video_files(tmp_path, [*expected, "e"]) == {key: tmp_path / name for key, name in expected.items()}
