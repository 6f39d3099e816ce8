import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from media import write_video
from tiny import CAPTIONS, colour_frames
from transformers import pipeline

from video_captioning import VideoIndex
from video_captioning.cli.main import main
from video_captioning.model import text_tower
from video_captioning.reader import identity, open_video
from video_captioning.search import index as video_index
from video_captioning.search.moments import MAX_MOMENT_SECONDS, moment_spans, skim

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(video_index, "INDEX_FOLDER", tmp_path / "cache")
    monkeypatch.setattr(identity, "SETTLING_SECONDS", 0)


@pytest.fixture
def folder(tmp_path, clips):
    """red.mp4, and 旅行/long.MP4 with 12 s of green and then of blue."""
    (tmp_path / "videos/旅行").mkdir(parents=True)
    shutil.copy(clips / "red.mp4", tmp_path / "videos")
    frames = np.concatenate([colour_frames(name, 12) for name in ("green", "blue")])
    write_video(tmp_path / "videos/旅行/long.MP4", frames, fps=1)
    return tmp_path / "videos"


@pytest.fixture
def colour_words(captioner, monkeypatch):
    """A random text tower knows no words, so this one gives a colour's name the place of its picture."""

    def embed(self, sentences):
        model = captioner.model
        with torch.no_grad():
            picture = model.encode(captioner.processor(colour_frames(sentences[0], 1)).pixel_values[0]).frames
        mean = model.text_mean
        along = picture @ mean
        return mean + picture * ((along**2 + 1 - mean @ mean).sqrt() - along)  # the unit vector that centres to it

    monkeypatch.setattr(text_tower.SentenceEncoder, "__call__", embed)


@pytest.fixture
def index(folder, captioner, colour_words):
    index = VideoIndex(folder, captioner)
    assert index.update() == {}
    return index


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that get encoded."""
    names, real = [], video_index.find_moments
    monkeypatch.setattr(
        video_index, "find_moments", lambda *args: names.append(Path(args[-1].name).name) or real(*args)
    )
    return names


def best(index, query):
    hit = index.search(query)[0]
    return Path(hit["file_name"]).name, hit["timestamp"], hit["caption"]


def test_a_query_finds_the_file_and_the_moment(index):
    assert best(index, "red") == ("red.mp4", (0, 0.1), CAPTIONS["red"])
    assert best(index, "green") == ("long.MP4", (0, 12), CAPTIONS["green"])
    assert best(index, "blue") == ("long.MP4", (12, 24), CAPTIONS["blue"])
    assert len(index.search("blue")) == 2
    assert [hit["timestamp"] for hit in index.search("blue", top_k=1, moments_per_file=5)] == [(12, 24), (0, 12)]


def test_only_new_content_is_encoded(index, folder, captioner, clips, reads):
    (folder / "red.mp4").rename(folder / "moved.mp4")
    shutil.copy(clips / "blue.mp4", folder)
    (folder / "旅行/long.MP4").unlink()
    VideoIndex(folder, captioner).update()
    assert reads == ["blue.mp4"]
    assert [Path(hit["file_name"]).name for hit in index.search("red")] == ["moved.mp4", "blue.mp4"]
    assert b"green" not in index.path.read_bytes()


def test_an_unchanged_folder_is_neither_read_nor_written(index, monkeypatch):
    before = index.path.read_bytes()
    monkeypatch.delattr(video_index, "_content_hash")
    assert index.update() == {}
    assert index.path.read_bytes() == before


def test_a_replaced_file_is_noticed_though_its_size_and_date_are_the_same(index, folder):
    path = folder / "clip.avi"
    for colour in ("red", "blue"):
        write_video(path, colour_frames(colour))
        os.truncate(path, 20_000)
        os.utime(path, (1, 1))
        assert index.update() == {}
        assert {hit["caption"] for hit in index.search(colour) if hit["file_name"] == str(path)} == {CAPTIONS[colour]}


def test_a_bad_file_is_named_until_it_is_mended(index, folder, clips):
    (folder / "red.mp4").write_bytes(b"")
    (folder / "gone.mp4").symlink_to(folder / "nowhere")
    for _ in range(2):
        errors = index.update()
        assert "the file is empty" in errors[str(folder / "red.mp4")] and "No such" in errors[str(folder / "gone.mp4")]
    assert len(index.search("red")) == 1
    shutil.copy(clips / "red.mp4", folder / "nowhere")
    assert list(index.update()) == [str(folder / "red.mp4")]
    assert best(index, "red")[0] == "gone.mp4"


def test_an_interrupted_index_goes_on(folder, captioner, reads):
    def interrupted(names):
        yield names[0]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        VideoIndex(folder, captioner).update(interrupted)
    VideoIndex(folder, captioner).update()
    assert reads == ["red.mp4", "long.MP4"]


def test_an_index_follows_its_folder_and_serves_no_other(folder, captioner, tmp_path, clips, reads):
    VideoIndex(folder, captioner, tmp_path / "index").update()
    with pytest.raises(ValueError, match="is the index of"):
        VideoIndex(clips, captioner, tmp_path / "index")
    moved = VideoIndex(folder.rename(tmp_path / "moved"), captioner, tmp_path / "index")
    moved.update()
    assert len(reads) == len(moved.search("a light")) == 2


def test_another_encoder_never_uses_the_index(index, folder, checkpoint):
    other = pipeline("video-captioning", model=checkpoint, device="cpu")
    other.model.image_mean += 0.01
    assert VideoIndex(folder, other).search("red") == []
    with pytest.raises(ValueError, match="was built with"):
        VideoIndex(folder, other, index.path)


def test_a_model_with_the_same_encoder_uses_the_index(index, folder, checkpoint, reads):
    other = pipeline("video-captioning", model=checkpoint, device="cpu", dtype="bfloat16")
    other.model.fusion.output.weight.data += 0.01
    for path in (None, index.path):
        assert VideoIndex(folder, other, path).update() == {}
    assert reads == []


@pytest.mark.parametrize("leaves_a_link", [False, True])
def test_deleted_videos_leave_nothing_in_the_index(index, folder, leaves_a_link):
    for video in ("red.mp4", "旅行/long.MP4"):
        (folder / video).unlink()
    if leaves_a_link:
        (folder / "broken.mp4").symlink_to("nowhere")
    index.update()
    assert b"shining" not in index.path.read_bytes() and b"long.MP4" not in index.path.read_bytes()


def test_a_query_keeps_the_locks_of_its_process(index):
    write = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    with closing(sqlite3.connect(index.path)) as database:
        database.execute("BEGIN IMMEDIATE")
        index.search("red")
        other = subprocess.run([sys.executable, "-S", "-c", write, index.path], capture_output=True, text=True)
    assert "database is locked" in other.stderr


def released_index(name, folder, is_in_cache):
    """Put an index of the first release where it would be for a copy of its clips. Returns the `path` to give."""
    shutil.copytree(STORED / "jobs/clips", folder)
    path = shutil.copy(STORED / "search" / name, folder.parent / name)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE about SET folder = ?", (os.fsencode(folder),))
        (model,) = database.execute("SELECT model FROM about").fetchone()
    if not is_in_cache:
        return path, model
    video_index.INDEX_FOLDER.mkdir()
    key = hashlib.sha256(f"1 {model} {folder}".encode()).hexdigest()[:16]
    path.rename(video_index.INDEX_FOLDER / f"{key}.sqlite")
    return None, model


@pytest.mark.parametrize("is_in_cache", [False, True])
def test_the_first_releases_index_by_an_own_model_answers(tmp_path, captioner, reads, monkeypatch, is_in_cache):
    path, model = released_index("own.sqlite", tmp_path / "clips", is_in_cache)
    for name in (model, "trained@again"):
        monkeypatch.setattr(video_index, "fingerprint", lambda model, name=name: name)
        index = VideoIndex(tmp_path / "clips", captioner, path)
        assert {hit["caption"] for hit in index.search("a light")} == {CAPTIONS["red"], CAPTIONS["blue"]}
        assert (index.update(), reads) == ({}, [])


@pytest.mark.real_weights
@pytest.mark.parametrize(("is_in_cache", "dtype"), [(False, "bfloat16"), (True, "float32")])
def test_the_first_releases_index_answers_with_the_bundled_model(tmp_path, reads, is_in_cache, dtype):
    path, _ = released_index("bundled.sqlite", tmp_path / "clips", is_in_cache)
    index = VideoIndex(tmp_path / "clips", pipeline("video-captioning", dtype=dtype), path)
    assert (index.update(), reads) == ({}, [])
    assert best(index, "a plain red screen") == ("red.mp4", (0, 0.1), "A blank red screen is shown.")


def test_a_file_that_is_no_index_is_left_alone(folder, captioner, tmp_path):
    (tmp_path / "notes").write_text("Mine.")
    with closing(sqlite3.connect(tmp_path / "database")) as database:
        database.execute("CREATE TABLE mine (a)")
    for path in (tmp_path / "notes", tmp_path / "database"):
        before = path.read_bytes()
        with pytest.raises((ValueError, OSError), match=path.name):
            VideoIndex(folder, captioner, path)
        assert path.read_bytes() == before


@pytest.mark.parametrize(("query", "cause"), [(" ", "must be some text"), ("red " * 100, "longer than the 64 tokens")])
def test_a_query_that_cannot_be_read_whole_is_refused(index, query, cause):
    with pytest.raises(ValueError, match=cause):
        index.search(query)


def test_a_slow_pan_is_divided_into_moments_that_cover_it(captioner, tmp_path):
    frames = colour_frames("red", 200) + (np.arange(200) // 6).astype(np.uint8)[:, None, None, None]
    with open_video(write_video(tmp_path / "slow.mp4", frames, fps=1)) as opened:
        spans = moment_spans(skim(captioner.model, captioner.processor, opened))
    assert (spans[0][0], spans[-1][1]) == (0, 200) and all(one[1] == other[0] for one, other in pairwise(spans))
    assert all(0 < end - start < 2 * MAX_MOMENT_SECONDS for start, end in spans)


def test_only_a_query_loads_the_text_tower(folder, checkpoint, captioner, monkeypatch):
    monkeypatch.delattr(text_tower, "TextTower")
    assert main(["caption", str(folder), "--model", checkpoint]) == 0
    assert VideoIndex(folder, captioner).update() == {}


def test_the_command(folder, checkpoint, colour_words, capsys):
    command = ["search", "blue", str(folder), "--model", checkpoint]
    assert main([*command, "--top-k", "1"]) == 0
    assert capsys.readouterr().out.endswith(f"  {folder}/旅行/long.MP4  0:12-0:24  {CAPTIONS['blue']}\n")
    (folder / "red.mp4").rename(folder / os.fsdecode(b"caf\xe9\n.mp4"))
    (folder / "empty.mp4").touch()
    assert main([*command, "--no-update", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out)[1]["file_name"] == str(folder / "red.mp4")
    assert main(command) == 1
    printed = capsys.readouterr()
    assert len(printed.out.splitlines()) == 2 and "empty.mp4: the file is empty" in printed.err


@pytest.mark.real_weights
def test_the_bundled_model_finds_a_cat_and_a_colour(tmp_path, clips):
    shutil.copy(Path(__file__).parents[2] / "examples/sample.mp4", shutil.copytree(clips, tmp_path / "videos"))
    index = VideoIndex(tmp_path / "videos")
    index.update()
    assert [best(index, query)[0] for query in ("A cat", "a plain green screen")] == ["sample.mp4", "green.mp4"]
