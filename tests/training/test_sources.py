"""Every way to bring captions gives training the same groups."""

import gzip
import json
import shutil
import zipfile

import datasets
import pytest
from PIL import Image

from video_captioning.annotations.timed import TimedAnnotation
from video_captioning.text.cues import Cue
from video_captioning.training.cache import FeatureCache
from video_captioning.training.embedding import Embedder
from video_captioning.training.groups import Group, fingerprint_text
from video_captioning.training.recipe import Source
from video_captioning.training.sources import load_groups

COLOURS = {"aa_0_1": "red", "bb_2_5": "blue"}
CAPTIONS = {"aa_0_1": "a red light", "bb_2_5": "a blue café"}
MSR_VTT = {
    "videos": [{"video_id": name, "split": "train"} for name in CAPTIONS] + [{"video_id": "cc", "split": "validate"}],
    "sentences": [{"video_id": name, "caption": text} for name, text in (CAPTIONS | {"cc": "held out"}).items()],
}
JSONL = "".join(
    json.dumps({"File Name": f"videos/{name}.mp4", "text": text}) + "\n" for name, text in CAPTIONS.items()
)
FILES = {
    "metadata.jsonl": JSONL,
    "labels.jsonl.gz": JSONL,
    "labels.csv": "\ufeffClips;\r\nFilename;Text\r\nvideos\\aa_0_1.mp4;a red light\r\nvideos\\bb_2_5.mp4;a blue café",
    "labels.tsv": "file_name\tcaption\nvideos/aa_0_1.mp4\ta red light\nvideos/bb_2_5.mp4\ta blue café\n",
    "videodatainfo.json": json.dumps(MSR_VTT),
    "AllVideoDescriptions.txt": "# MSVD\naa_0_1 a red light\nbb_2_5 a blue café\n",
    "video_corpus.csv": "VideoID,Start,End,Description\naa,0,1,a red light\nbb,2,5,a blue café\n",
}


@pytest.fixture(scope="module")
def embedder(captioner, tmp_path_factory):
    return Embedder(captioner.model, captioner.processor, FeatureCache(tmp_path_factory.mktemp("cache")), 4)


@pytest.fixture
def load(tmp_path, clips, embedder):
    (tmp_path / "videos").mkdir()
    for name, colour in COLOURS.items():
        shutil.copy(clips / f"{colour}.mp4", tmp_path / f"videos/{name}.mp4")

    def load(path, **settings):
        groups = load_groups(Source(path=path, **settings), tmp_path, embedder)
        return [(group.video_key, list(group.captions)) for group in groups]

    return load


@pytest.fixture
def expected(clips, embedder):
    return [(embedder.video_key(clips / f"{COLOURS[name]}.mp4"), [text]) for name, text in CAPTIONS.items()]


@pytest.mark.parametrize("name", FILES)
def test_caption_files(tmp_path, load, expected, name):
    content = FILES[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert load(name) == expected


def test_sidecars_as_windows_saves_them(tmp_path, load, expected):
    with pytest.raises(ValueError, match=r"(?s)2 of its 2 videos.*aa_0_1\.txt.*bb_2_5\.txt"):
        load("videos")
    (tmp_path / "videos/aa_0_1.txt").write_bytes(b"\xef\xbb\xbfa red\r\nlight\r\n")
    (tmp_path / "videos/bb_2_5.txt").write_bytes("a blue cafe\u0301".encode())
    assert load("videos") == expected


def test_a_split_is_read_alone_and_its_missing_clips_are_named(tmp_path, load):
    (tmp_path / "info.json").write_text(json.dumps(MSR_VTT))
    with pytest.raises(ValueError, match=r"(?s)1 of 1 videos cannot be read.*cc\.mp4: no such file"):
        load("info.json", split="validation")


def test_a_videofolder_with_a_folder_for_each_split(tmp_path, load, expected):
    for split, (name, caption) in zip(("train", "test"), CAPTIONS.items(), strict=True):
        folder = tmp_path / "set [2024]" / split
        folder.mkdir(parents=True)
        shutil.copy(tmp_path / f"videos/{name}.mp4", folder / "a.mp4")
        (folder / "metadata.csv").write_text(f"file_name,caption\na.mp4,{caption}\n", "cp1252")
    assert (load("set [2024]"), load("set [2024]", split="test")) == (expected[:1], expected[1:])


def test_a_table_may_lie_beside_the_folder_of_its_videos(tmp_path, load, expected):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/metadata.jsonl").write_text(JSONL.replace("videos/", "../videos/"))
    assert load("results") == load("results", split="validation") == expected


@pytest.mark.parametrize("path", ["set [2024]", "set [2024]/train.parquet", "[a].jsonl", "[a].txt"])
def test_brackets_in_a_path_are_not_a_pattern(tmp_path, load, path):
    (tmp_path / "set [2024]").mkdir()
    rows = datasets.Dataset.from_dict({"text": ["a blue café"]})
    rows.to_parquet(tmp_path / "set [2024]/train.parquet")
    datasets.Dataset.from_dict({"text": ["held out"]}).to_parquet(tmp_path / "set [2024]/test.parquet")
    rows.to_json(tmp_path / "[a].jsonl")
    (tmp_path / "[a].txt").write_text("a blue café\r\n", "cp1252")
    assert load(path) == [(None, ["a blue café"])]


def test_brackets_in_the_path_of_an_image_folder(tmp_path, load):
    folder = tmp_path / "stills [2024]/train"
    folder.mkdir(parents=True)
    Image.new("RGB", (32, 32), "red").save(folder / "a.png")
    (folder / "metadata.jsonl").write_text(json.dumps({"file_name": "a.png", "caption": "a red light"}))
    assert [captions for _, captions in load("stills [2024]")] == [["a red light"]]


def test_timed_events_take_any_usual_name_for_a_split(tmp_path, load):
    rows = [{"id": name, "annotations": [{"timestamp": 0, "tag": name}]} for name in ("red", "green", "blue")]
    (tmp_path / "vitt.json").write_text("\n".join(map(json.dumps, rows)))
    assert len(load("vitt.json", split="validation")) == 3
    (tmp_path / "train_id.txt").write_text("red")
    (tmp_path / "dev_id.txt").write_text("green")
    assert load("vitt.json", split="validation") == [(None, ["green"])]
    assert load("vitt.json") == [(None, ["red"]), (None, ["blue"])]


def test_a_dataset_may_keep_its_videos_as_bytes_or_in_an_archive(tmp_path, load, expected):
    first, second = (tmp_path / f"videos/{name}.mp4" for name in CAPTIONS)
    with zipfile.ZipFile(tmp_path / "videos.zip", "w") as archive:
        archive.write(second, "b.mp4")
    cells = [
        {"bytes": first.read_bytes(), "path": "a.mp4"},
        {"bytes": None, "path": f"zip://b.mp4::{archive.filename}"},
    ]
    datasets.Dataset.from_dict({"video": cells, "caption": list(CAPTIONS.values())}).to_parquet(tmp_path / "a.parquet")
    assert load("a.parquet") == expected


def test_a_group_keeps_the_fingerprint_that_stopped_runs_hold():
    annotation = TimedAnnotation(9.0, [Cue(0.0, 1.5, "it's"), Cue(2.0, 3.0, "b")], subset="dev")
    assert fingerprint_text(Group(["it's"], b"k", timeline=annotation)) == (
        """Group(captions=["it's"], video_key=b'k', sentence_keys=(), triplets=(), timeline=Timeline(duration=9.0, """
        """events=[Cue(start=0.0, end=1.5, text="it's"), Cue(start=2.0, end=3.0, text='b')], """
        """speech=[], subset='dev'))"""
    )
    assert fingerprint_text(Group(["a"], sentence_keys=[b"k"], triplets=[["a", "b", ""]])) == (
        "Group(captions=['a'], video_key=None, sentence_keys=[b'k'], triplets=[['a', 'b', '']], timeline=None)"
    )
