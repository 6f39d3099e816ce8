"""Every way to hand over a file, and the limits on downloads."""

import asyncio
import gzip
import io
import os
import socket
import threading
import traceback
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from media import frame_numbers, numbered_frames, write_video
from PIL import Image

from video_captioning import limits
from video_captioning.reader import VideoError, download, is_single_video, read_video
from video_captioning.reader.sources import describe

SIZE_LIMIT = 100_000
SECRET = "hunter2"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "clip.mp4", numbered_frames(10))


def assert_reads_clip(source):
    assert is_single_video(source)
    assert frame_numbers(read_video(source, 2).frames) == [2, 7]


@pytest.mark.parametrize("name", ["12:30.mp4", "file:a.mp4", "видео 動画 🎬.mp4", "%03d.jpg", "-", "~clip", "a?b#c"])
def test_any_file_name(clip, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(clip.read_bytes())

    assert_reads_clip(name)
    assert_reads_clip(Path(name))


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, io.BytesIO])
def test_bytes(clip, kind):
    assert_reads_clip(kind(clip.read_bytes()))


def test_file_object_is_read_whole_and_left_as_it_was(clip):
    with clip.open("rb") as file:
        file.seek(100)
        assert_reads_clip(file)
        assert file.tell() == 100


def test_streams_that_cannot_seek(clip):
    read_end, write_end = os.pipe()
    with os.fdopen(write_end, "wb") as writer:
        writer.write(clip.read_bytes())

    with os.fdopen(read_end, "rb") as pipe:
        assert_reads_clip(pipe)
        assert not pipe.closed
    assert_reads_clip(SimpleNamespace(read=io.BytesIO(clip.read_bytes()).read))


def test_endless_stream_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DOWNLOAD_BYTES", SIZE_LIMIT)

    with pytest.raises(VideoError, match="over the limit of 100,000 bytes"):
        read_video(SimpleNamespace(read=bytes), 2)


def test_unusable_sources(clip):
    with clip.open() as file, pytest.raises(VideoError, match=r"clip\.mp4: .*text mode"):
        read_video(file, 2)
    for source, cause in [
        (file, "closed"),
        (clip.parent, "directory"),
        ("", "No such file"),
        ("a\0b", "No such file"),
        ({"video": "a.mp4"}, r"needs a 'path' or 'bytes'.*\['video'\]"),
        ({"path": "a.mp4", "bytes": b""}, r"a\.mp4: the file is empty"),
    ]:
        with pytest.raises(VideoError, match=cause):
            read_video(source, 2)


def test_dataset_values(clip):
    embedded = {"path": "only-a-base-name.mp4", "bytes": clip.read_bytes()}

    assert_reads_clip({"path": str(clip), "bytes": None})
    assert_reads_clip(embedded)
    assert_reads_clip(SimpleNamespace(_hf_encoded=embedded))  # as on the torchcodec decoders that `datasets` makes


def test_real_dataset_and_path_into_an_archive(clip, tmp_path):
    datasets = pytest.importorskip("datasets")
    dataset = datasets.Dataset.from_dict({"video": [str(clip)]}).cast_column("video", datasets.Video(decode=False))
    with zipfile.ZipFile(tmp_path / "videos.zip", "w") as archive:
        archive.write(clip, "clip.mp4")

    assert not any(map(is_single_video, (dataset, dataset["video"], dataset.to_iterable_dataset())))
    assert_reads_clip(dataset[0]["video"])
    assert_reads_clip({"path": f"zip://clip.mp4::{tmp_path / 'videos.zip'}", "bytes": None})


def test_one_input_or_many():
    frames = numbered_frames(2)
    image = Image.fromarray(frames[0])
    single = [image, frames, frames[0], [image, image], tuple(frames), None]
    many = [[], ["a.mp4"], [frames, frames], [[image], [image]], [image, "a.mp4"], iter([image]), {"a.mp4"}]

    assert all(map(is_single_video, single))
    assert not any(map(is_single_video, [*many, np.stack([frames, frames]), np.array(["a.mp4", "b.mp4"])]))


@pytest.fixture(scope="module")
def server_address(clip):
    video = clip.read_bytes()
    stopping = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                self.route(self.path.partition("?")[0])

        def route(self, path):
            match path.split("/")[1:]:
                case ["clip"]:
                    self.reply(200, {"Content-Length": len(video)}, video)
                case ["gzip"]:
                    self.reply(200, {"Content-Encoding": "gzip"}, gzip.compress(video))
                case ["redirect", target]:
                    self.reply(302, {"Location": f"/{target}?token={SECRET}"})
                    self.drip(b"x" * 1000)
                case ["loop"]:
                    self.reply(302, {"Location": "/loop"})
                case ["to-file"]:
                    self.reply(302, {"Location": clip.as_uri()})
                case ["short"]:
                    self.reply(200, {"Content-Length": len(video)}, video[:-100])
                case ["announced"]:
                    self.reply(200, {"Content-Length": SIZE_LIMIT + 1})
                case ["unannounced"]:
                    self.reply(200, {}, bytes(SIZE_LIMIT + 1))
                case ["bomb"]:
                    self.reply(200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(SIZE_LIMIT + 1)))
                case ["stacked"]:
                    self.reply(200, {"Content-Encoding": "gzip, gzip"}, gzip.compress(gzip.compress(video)))
                case ["slow-body"]:
                    self.reply(200, {})
                    self.drip(b"x")
                case ["slow-headers"]:
                    self.wfile.write(b"HTTP/1.1 200 OK\r\nPadding: ")
                    self.drip(b"x")
                case ["playlist"]:
                    self.reply(200, {}, b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n/clip\n#EXT-X-ENDLIST\n")
                case _:
                    self.reply(404, {})

        def reply(self, status, headers, body=b""):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def drip(self, data):
            while not stopping.wait(0.02):
                self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        stopping.set()
        server.shutdown()


@pytest.fixture
def host(server_address, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(limits, "MAX_DOWNLOAD_BYTES", SIZE_LIMIT)
    return server_address


def assert_refused_without_secrets(host, path, cause):
    url = f"http://user:{SECRET}@{host}/{path}?token={SECRET}#{SECRET}"
    with pytest.raises(VideoError, match=f"^Cannot read http://{host}/{path}: .*{cause}") as caught:
        read_video(url, 2)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("path", ["clip", "gzip", "redirect/clip"])
def test_url(host, path):
    assert_reads_clip(f"http://{host}/{path}")


def test_url_inside_a_running_event_loop(host):
    async def notebook_cell():
        assert_reads_clip({"path": f"HTTP://{host}/clip", "bytes": None})

    asyncio.run(notebook_cell())


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing", "404 Not Found"),
        ("short", "cut off"),
        ("loop", "redirected more than 10 times"),
        ("to-file", "not a valid http"),
        ("playlist", "not a video"),
        ("stacked", "compressed"),
        ("announced", "limit of 100,000 bytes"),
        ("unannounced", "limit of 100,000 bytes"),
        ("redirect/unannounced", "limit of 100,000 bytes"),
        ("bomb", "limit of 100,000 bytes"),
    ],
)
def test_refused_download(host, path, cause):
    assert_refused_without_secrets(host, path, cause)


@pytest.mark.parametrize("path", ["slow-body", "slow-headers"])
def test_time_limit_covers_the_whole_download(host, monkeypatch, path):
    monkeypatch.setattr(download, "MAX_DOWNLOAD_SECONDS", 0.3)

    assert_refused_without_secrets(host, path, "longer than the limit of 0.3 s")


def test_server_that_refuses_or_stays_silent(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        assert_refused_without_secrets(host, "clip", "connection failed")
        listener.listen()
        monkeypatch.setattr(download, "MAX_SILENCE_SECONDS", 0.1)
        assert_refused_without_secrets(host, "clip", "silent for 0.1 s")


def test_other_schemes_are_refused(clip):
    with pytest.raises(VideoError, match="only http and https"):
        read_video(clip.as_uri(), 2)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("rtsp://user:secret@camera.invalid/live", "rtsp://camera.invalid/live"),
        ("https://host.invalid/@me/a.mp4;session=secret?to=a@b", "https://host.invalid/@me/a.mp4"),
        ("https://user:sec/ret@host.invalid/a.mp4", "<malformed URL>"),
        ("https://user:123/secret@host.invalid/a.mp4", "https://..."),
        ("zip://a.mp4::https://user:secret@host.invalid/a.zip", "zip://a.mp4"),
        (" https://user:secret@host.invalid/a.mp4?secret\n", "https://host.invalid/a.mp4"),
    ],
)
def test_names_of_urls_hold_no_secrets(url, name):
    assert describe(url) == name
