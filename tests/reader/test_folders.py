import os

import pytest
from PIL import Image

from video_captioning.reader.companions import subtitles_beside
from video_captioning.reader.folders import LeftOut, find_videos


def found_in(folder, left_out=None):
    return [os.path.relpath(video, folder) for video in find_videos(folder, left_out)]


def test_every_kind_of_video_is_found(tmp_path):
    names = ["a.m2t", "a.MOD", "a.264", "a.insv", "a.360", "a.dav", "a.rm", "a.rmvb", "a.dv", "a.y4m", "a.mjpeg"]
    for name in names:
        (tmp_path / name).write_bytes(b"\0\0\1\xba")
    first, second = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    for suffix in ("webp", "png", "avif"):
        first.save(tmp_path / f"moving.{suffix}", save_all=True, append_images=[second])
        first.save(tmp_path / f"still.{suffix}")
    (tmp_path / "go.mod").write_text("module example")
    assert found_in(tmp_path) == sorted([*names, "moving.webp", "moving.png", "moving.avif"])


def test_what_is_left_out_is_counted(tmp_path):
    for name in (
        "$RECYCLE.BIN/a.mp4",
        "#recycle/a.mp4",
        "b/@eaDir/a.mp4",
        "._a.mp4",
        "a.jpg",
        "b.JPG",
        "a.pdf",
        "a.txt",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    os.mkfifo(tmp_path / "pipe.mp4")
    (tmp_path / "loop.mp4").symlink_to("loop.mp4")
    assert found_in(tmp_path, left_out := LeftOut()) == ["loop.mp4"]
    assert str(left_out) == (
        "Left out 3 hidden or system folders (#recycle, $RECYCLE.BIN, @eaDir), 2 still images (.jpg), "
        "1 hidden file (._a.mp4), 1 file with no video extension (.pdf), 1 pipe or device (pipe.mp4)."
    )


@pytest.mark.parametrize(
    "name", ["v.en-US.vtt", "v.eng.srt", "v.English.SRT", "v.en_GB.srt", "v.mp4.en.sdh.srt", "v.Srt"]
)
def test_english_subtitles_are_found(tmp_path, name):
    for other in ("v.mp4", "v.de.srt", "v.events.srt", "v.2.en.srt", "v.en_route.srt"):
        (tmp_path / other).touch()
    assert subtitles_beside(tmp_path / "v.mp4") is None
    (tmp_path / name).touch()
    (tmp_path / "v.en.forced.srt").touch()
    assert subtitles_beside(tmp_path / "v.mp4") == tmp_path / name


def test_a_large_folder_is_not_listed_for_each_video(tmp_path, monkeypatch):
    videos, listings, real = [tmp_path / f"{number}.mp4" for number in range(500)], [], os.listdir
    for video in videos:
        video.touch()
        video.with_suffix(".eng.srt").touch()
    monkeypatch.setattr(os, "listdir", lambda folder: listings.append(folder) or real(folder))
    assert all(map(subtitles_beside, videos)) and len(listings) < 5
    for name in ("new.mp4", "new.eng.srt"):
        (tmp_path / name).touch()
    assert subtitles_beside(tmp_path / "new.mp4")
