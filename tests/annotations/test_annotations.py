import gzip
import json

import pytest

from video_captioning.annotations.captions import is_caption_source, read_captions
from video_captioning.text.files import TextFileError

EXPECTED = {"clips/a.mp4": ["A man fries shrimp, then eats.", "A café opens."], "b.mp4": ['A sign says "stop".']}
CSV = """file_name,caption
clips/a.mp4,"A man fries shrimp, then eats."
b.mp4,"A sign says ""stop""."
clips/a.mp4,A café opens.
"""
JSONL = r"""{"file_name": "clips/a.mp4", "captions": ["A man fries shrimp, then eats.", "A café opens."]}
{"file_name": "b.mp4", "caption": "A sign says \"stop\".", "score": 0.5}
"""


def write(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize(("name", "text"), [("metadata.csv", CSV), ("metadata.jsonl", JSONL), ("Metadata.CSV", CSV)])
def test_reads_a_folder_or_its_file(tmp_path, name, text):
    path = write(tmp_path / name, text)
    assert read_captions(path) == read_captions(tmp_path) == EXPECTED


SAVED_OTHERWISE = {
    "semicolons": CSV.replace("name,", "name;").replace("mp4,", "mp4;"),
    "tabs": CSV.replace("name,", "name\t").replace("mp4,", "mp4\t"),
    "spaces after commas": CSV.replace("name,", "name, ").replace("mp4,", "mp4, "),
    "header spelling": CSV.replace("file_name,caption", '"File Name","TEXT"'),
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "excel on windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "excel's unicode text": CSV.replace("name,", "name\t").replace("mp4,", "mp4\t").encode("utf-16"),
    "json from powershell": JSONL.encode("utf-16"),
    "an index and empty columns": "".join(f",{row},,\n" for row in CSV.splitlines()).replace("\n,", "\n7,"),
    "a spaced column of notes": CSV.replace("\n", ", note\n").replace("name,", "name, ").replace("mp4,", "mp4, "),
    "empty rows": CSV.replace("\n", "\n,\n\n"),
    "title": "My captions, checked\n\n" + CSV,
    "joined files": CSV.replace("b.mp4", "file_name,caption\nb.mp4"),
    "windows paths": CSV.replace("clips/", ".\\clips\\"),
    "line break in a caption": CSV.replace("then eats", "then\neats"),
    "decomposed accent": CSV.replace("é", "e\u0301"),
    "json with bom and blank lines": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "json with a null column": JSONL.replace('"score"', '"captions": null, "score"'),
}


@pytest.mark.parametrize("text", SAVED_OTHERWISE.values(), ids=SAVED_OTHERWISE)
def test_files_as_people_save_them(tmp_path, text):
    assert read_captions(write(tmp_path / "captions.txt", text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,sentence\na.mp4,A dog\n", "no header row with file_name"),
        ("file_name,caption\n", "holds no captions"),
        ("Title\nfile_name,caption\na.mp4,A dog runs, then sits\n", "line 3: more cells .* double quotes"),
        ("file_name,caption,\na.mp4,A dog runs,then sits\n", "line 2: 'then sits' is in a column with no name"),
        ("file_name;caption;score\na.mp4;A dog runs; it sits\n", "line 2: the caption seems to go on with 'it sits'"),
        ('file_name,caption\na.mp4,"A dog\nb.mp4,A cat\n', "line 2: unbalanced double quotes"),
        ('file_name,caption\na.mp4,"A\ndog"\nb.mp4,\n', "line 4: the caption is empty"),
        ("file_name,caption\n,A dog\n", "line 2: file_name must be"),
        ("file_name,captions\na.mp4,['A dog' 'A cat']\n", "line 2: the caption is a list written as text"),
        ("file_name,caption,text\na.mp4,A dog,Woof\n", "line 2: the row has both caption and text"),
        (JSONL + '{"file_name": "c.mp4",}', "line 3: invalid JSON"),
        (JSONL + '["c.mp4", "A dog"]', "line 3: each line must hold one JSON object"),
        ('{"caption": "A dog"}', "line 1: the row has no file_name"),
        ('{"file_name": "a.mp4", "captions": []}', "line 1: the caption is empty"),
        ('{"file_name": "a.mp4", "captions": ["A dog", 7]}', "line 1: a caption must be a string"),
    ],
)
def test_errors_name_the_file_line_and_cause(tmp_path, text, message):
    with pytest.raises(TextFileError, match=rf"captions\.txt.*{message}"):
        read_captions(write(tmp_path / "captions.txt", text))


def test_empty_captions_can_be_allowed(tmp_path):
    path = write(tmp_path / "predictions.csv", "file_name,caption\na.mp4,\n")
    assert read_captions(path, allow_empty=True) == {"a.mp4": [""]}


def test_a_folder_needs_exactly_one_metadata_file(tmp_path):
    with pytest.raises(TextFileError, match="no such file or folder"):
        read_captions(tmp_path / "absent")
    with pytest.raises(TextFileError, match=r"no metadata\.jsonl or metadata\.csv"):
        read_captions(tmp_path)
    write(tmp_path / "metadata.csv", CSV)
    write(tmp_path / "metadata.jsonl", JSONL)
    with pytest.raises(TextFileError, match="name the file to use"):
        read_captions(tmp_path)


@pytest.mark.parametrize("name", [" a.mp4", "a\\b.mp4", " day 1/ a.mp4"])
@pytest.mark.parametrize("layout", ["file_name,caption\n{},A dog\n", "caption,file_name\nA dog,{}\n", None])
def test_odd_names_are_kept_where_the_file_has_them(tmp_path, name, layout):
    text = layout.format(name) if layout else json.dumps({"file_name": name, "caption": "A dog"})
    path, video = write(tmp_path / "captions.txt", text), tmp_path / "videos" / name
    video.parent.mkdir(parents=True)
    video.touch()
    assert list(read_captions(path, videos=tmp_path / "videos")) == [name]
    assert list(read_captions(path)) == [name.strip().replace("\\", "/")]


@pytest.mark.parametrize("top", ["", "data/"])
def test_a_folder_for_each_split(tmp_path, top):
    for split in ("train", "Val", "test"):
        (tmp_path / top / split).mkdir(parents=True)
        (tmp_path / top / split / "a.mp4").touch()
    write(tmp_path / top / "train/metadata.csv", "file_name,caption\na.mp4,A dog\n")
    write(tmp_path / top / "Val/a.txt", "A cat\n")
    assert read_captions(tmp_path, split="train") == {f"{top}train/a.mp4": ["A dog"]}
    assert read_captions(tmp_path, split="validation") == {f"{top}Val/a.mp4": ["A cat"]}
    with pytest.raises(TextFileError, match="choose a split; the choices are Val, test, train, all"):
        read_captions(tmp_path)
    with pytest.raises(TextFileError, match="1 of its 1 videos have no caption"):
        read_captions(tmp_path, split="test")


def test_one_table_for_the_folders_of_all_splits(tmp_path):
    write(tmp_path / "metadata.csv", "file_name,caption\ntrain/a.mp4,A dog\ntest/a.mp4,A cat\n")
    assert list(read_captions(tmp_path, split="train")) == ["train/a.mp4"]
    assert list(read_captions(tmp_path)) == ["train/a.mp4", "test/a.mp4"]


def test_a_folder_of_trains_is_no_split(tmp_path):
    for kind in ("boat", "train"):
        (tmp_path / kind).mkdir()
        (tmp_path / kind / "a.mp4").touch()
        write(tmp_path / kind / "a.txt", f"A {kind}")
    assert read_captions(tmp_path, split="train") == {"boat/a.mp4": ["A boat"], "train/a.mp4": ["A train"]}


MSR_VTT = {
    "info": {"year": "2016"},
    "videos": [{"video_id": "video0", "split": "train"}, {"video_id": "video1", "split": "validate"}],
    "sentences": [
        {"sen_id": 0, "video_id": "video1", "caption": "a cat sleeps"},
        {"sen_id": 1, "video_id": "video0", "caption": "a dog runs"},
        {"sen_id": 2, "video_id": "video1", "caption": "a kitten naps "},
    ],
}
MSVD_TEXT = "# Descriptions\n#\n\n-aB_c_5_15 a dog runs\nxyz_0_7 a cat sleeps \n-aB_c_5_15 a puppy, small, plays\n"
MSVD_TABLE = """VideoID,Start,End,WorkerID,Source,AnnotationTime,Language,Description

-aB_c,5,15,1,clean,20,English,a dog runs
-aB_c,5,15,2,unverified,20,German,ein Hund läuft
xyz,0.0,7.0,3,unverified,20,English,a cat sleeps
xyz,0,7,4,unverified,20,English,
-aB_c,5,15,5,clean,20,English,"a puppy, small, plays"
"""


def test_msr_vtt_by_split(tmp_path):
    path = write(tmp_path / "videodatainfo.json", json.dumps(MSR_VTT, indent=1))
    (tmp_path / "TrainValVideo").mkdir()
    (tmp_path / "TrainValVideo/video0.MP4").touch()
    train, validation = {"TrainValVideo/video0.MP4": ["a dog runs"]}, {"video1.mp4": ["a cat sleeps", "a kitten naps"]}
    assert read_captions(path, split="train") == train
    assert read_captions(path, split="validation") == read_captions(path, split="validate") == validation
    assert read_captions(path, split="all") == train | validation
    for split in (None, "test"):
        with pytest.raises(TextFileError, match="the choices are train, validate, all"):
            read_captions(path, split=split)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("AllVideoDescriptions.txt", MSVD_TEXT),
        ("annotations.txt", "\ufeff" + MSVD_TEXT.replace("\n", "\r\n")),
        ("video_corpus.csv", MSVD_TABLE),
        ("video_corpus.csv", MSVD_TABLE.replace("\n", "\r").replace("runs", "runs\0")),
        ("video_corpus.csv.gz", gzip.compress(MSVD_TABLE.encode(), mtime=0)),
    ],
    ids=["text", "windows text", "table", "old mac table", "gzipped table"],
)
def test_msvd_with_and_without_split_lists(tmp_path, name, text):
    path = write(tmp_path / name, text)
    (tmp_path / "xyz_0_7.mp4").touch()
    dog, cat = {"-aB_c_5_15.avi": ["a dog runs", "a puppy, small, plays"]}, {"xyz_0_7.mp4": ["a cat sleeps"]}
    assert read_captions(path) == read_captions(path, split="train") == dog | cat
    with pytest.raises(TextFileError, match="no video is in the split 'test'"):
        read_captions(path, split="test")
    write(tmp_path / "train_list.txt", "-aB_c_5_15\n")
    write(tmp_path / "test_list.txt", "xyz_0_7.avi\n")
    assert (read_captions(path, split="train"), read_captions(path, split="test")) == (dog, cat)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", json.dumps({"videos": MSR_VTT["videos"]}), "'sentences' is missing"),
        ("a.json", json.dumps(MSR_VTT).replace('"a dog runs"', "7"), "a caption of video0 is not a string"),
        ("a.txt", MSVD_TEXT + "a bird sings\n", "line 7: expected a clip's name"),
        ("a.csv", MSVD_TABLE.replace("0.0", "0:00"), "line 5: Start and End must be whole seconds"),
        ("a.csv", MSVD_TABLE.replace("7.0", "7.000"), "line 5: Start and End must be whole seconds"),
        ("a.csv", MSVD_TABLE.replace("English", "Czech"), "no English captions"),
        ("a.csv.gz", MSVD_TABLE, "the gzip data is damaged"),
    ],
)
def test_benchmark_errors_name_the_cause(tmp_path, name, text, message):
    with pytest.raises(TextFileError, match=message):
        read_captions(write(tmp_path / name, text))


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", CSV, True),
        ("a.jsonl", JSONL, True),
        ("a.json", json.dumps(MSR_VTT), True),
        ("a.txt", MSVD_TEXT, True),
        ("a.txt", "A dog runs.\n", False),
        ("a.jsonl", '{"text": "A dog runs.", "group": "video0"}\n', False),
        ("a.parquet", "PAR1", False),
    ],
)
def test_caption_files_are_told_from_other_sources(tmp_path, name, text, expected):
    assert is_caption_source(write(tmp_path / name, text)) == expected
    assert not is_caption_source(tmp_path)
    assert not is_caption_source(tmp_path / "owner/dataset")
