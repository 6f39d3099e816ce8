"""Files that must be refused, and whole files that must not be."""

import io
import re
import struct
import zlib

import av
import numpy as np
import pytest
from media import frame_numbers, numbered_frames, write_sound, write_video
from PIL import Image, ImageFile

from video_captioning import limits
from video_captioning.reader import VideoError, containers, decoding, read_video

VIDEOS = {
    "index-last.mp4": {},
    "index-first.mp4": {"movflags": "faststart"},
    "indexed-fragments.mp4": {"movflags": "frag_keyframe+empty_moov+skip_trailer+dash+global_sidx"},
    "clip.mkv": {},
    "clip.webm": {},
    "clip.avi": {},
    "clip.flv": {},
    "clip.wmv": {},
}


def write_clip(path, sound_seconds=0, **container_options):
    options = {"codec_options": {"g": "5"}, "container_options": container_options, "sound_seconds": sound_seconds}
    return write_video(path, numbered_frames(25), 25, **options)


def assert_cuts_are_refused(data):
    for share in (0.03, 0.2, 0.5, 0.8, 0.9):
        with pytest.raises(VideoError, match="cut off|header is damaged" if share < 0.1 else "cut off"):
            read_video(data[: int(len(data) * share)], 2)


@pytest.mark.parametrize("name", VIDEOS)
def test_cut_off_video_is_refused_but_longer_sound_is_no_cut(tmp_path, name):
    path = write_clip(tmp_path / name, sound_seconds=3, **VIDEOS[name])

    assert read_video(path, 2).duration == pytest.approx(1, abs=0.05)
    assert_cuts_are_refused(path.read_bytes())


def test_cut_off_mxf_is_refused(tmp_path):
    assert_cuts_are_refused(write_clip(tmp_path / "clip.mxf").read_bytes())


@pytest.mark.parametrize("animated", [False, True])
@pytest.mark.parametrize("image_format", ["GIF", "WEBP", "PNG", "AVIF", "MPO"])
def test_cut_off_image_is_refused(monkeypatch, image_format, animated):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)  # Other libraries set this for the whole process.
    first, *others = map(Image.fromarray, numbered_frames(4))
    file = io.BytesIO()
    if image_format == "MPO":
        first.save(file, "JPEG", progressive=animated)
    else:
        first.save(file, image_format, save_all=animated, append_images=others if animated else [])

    assert len(read_video(file, 4).frames) == (4 if animated and image_format != "MPO" else 1)
    assert_cuts_are_refused(file.getvalue())


@pytest.mark.parametrize(
    ("name", "options", "marker", "offset"),
    [
        ("clip.mp4", {}, b"moov", -4),
        ("clip.mp4", {"movflags": "faststart"}, b"mdat", -4),
        ("clip.mp4", VIDEOS["indexed-fragments.mp4"], b"moof", -4),
        ("clip.mkv", {}, b"\x1f\x43\xb6\x75", 0),
        ("clip.avi", {}, b"idx1", 0),
    ],
)
def test_cut_exactly_between_blocks_is_refused(tmp_path, name, options, marker, offset):
    data = write_clip(tmp_path / name, **options).read_bytes()

    assert frame_numbers(read_video(data, 1).frames) == [12]
    with pytest.raises(VideoError, match="cut off"):
        read_video(data[: data.rindex(marker) + offset], 1)


def test_flv_cut_exactly_between_tags_is_refused(tmp_path):
    path = write_clip(tmp_path / "clip.flv")
    with av.open(str(path)) as container:
        position = list(container.demux())[15].pos

    with pytest.raises(VideoError, match="cut off"):
        read_video(path.read_bytes()[:position], 1)


@pytest.mark.parametrize(("name", "options"), [("clip.mp4", {"movflags": "faststart"}), ("clip.mkv", {})])
def test_download_that_left_its_reserved_space_empty_is_refused(tmp_path, name, options):
    data = write_clip(tmp_path / name, **options).read_bytes()

    with pytest.raises(VideoError, match="cut off"):
        read_video(data[: len(data) // 2].ljust(len(data), b"\0"), 4)


@pytest.mark.parametrize("name", VIDEOS)
@pytest.mark.parametrize("trailer", [b"\0" * 100, b"data appended by a camera" * 4])
def test_trailing_data_is_no_cut(tmp_path, name, trailer):
    data = write_clip(tmp_path / name, **VIDEOS[name]).read_bytes()

    assert frame_numbers(read_video(data + trailer, 1).frames) == [12]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "the file is empty"),
        (b"<html>Sign in to watch</html>", "not a video or image"),
        (b"BMW service notes\n" * 20, "not a video or image|damaged"),
        (np.random.default_rng(0).bytes(20_000), "not a video or image"),
    ],
    ids=["missing", "empty", "web page", "text", "noise"],
)
def test_error_names_the_file_and_the_cause(tmp_path, content, cause):
    path = tmp_path / "holiday.mp4"
    if content is not None:
        path.write_bytes(content)

    with pytest.raises(VideoError, match=f"^Cannot read {re.escape(str(path))}: .*({cause})"):
        read_video(path, 2)


@pytest.mark.parametrize("name", ["song.m4a", "song.wav", "song.mka"])
def test_sound_has_no_video(tmp_path, name):
    with pytest.raises(VideoError, match="no video stream, only sound"):
        read_video(write_sound(tmp_path / name), 2)


def test_cover_art_is_not_video(tmp_path):
    path = tmp_path / "song.mp4"
    with av.open(str(write_sound(tmp_path / "a.m4a"))) as reader, av.open(str(path), "w") as writer:
        cover = writer.add_stream("png", width=16, height=16, pix_fmt="rgb24")
        cover.disposition = av.stream.Disposition.attached_pic
        sound = writer.add_stream_from_template(reader.streams.audio[0])
        writer.mux(cover.encode(av.VideoFrame(16, 16, "rgb24")) + cover.encode(None))
        for packet in reader.demux():
            if packet.size:
                packet.stream = sound
                writer.mux(packet)

    with pytest.raises(VideoError, match="only sound and cover art"):
        read_video(path, 2)


@pytest.mark.parametrize("name", ["upload.mp4", "upload.m3u8", "upload.ffconcat"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile private.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\nprivate.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_playlist_does_not_open_its_neighbour(tmp_path, monkeypatch, name, playlist):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "private.ts")
    (tmp_path / name).write_text(playlist)

    for source in (name, playlist.encode()):
        with pytest.raises(VideoError, match="not a video or image"):
            read_video(source, 2)
    with pytest.raises(VideoError, match="No such file"):
        read_video("concat:private.ts|private.ts", 2)


def test_no_format_that_opens_other_files_is_allowed():
    allowed = set(containers.CONTAINER_OPTIONS["format_whitelist"].split(","))

    assert allowed.isdisjoint({"concat", "dash", "hls", "image2", "imf", "mlv", "rtp", "rtsp", "sap", "sdp", "vobsub"})
    assert not any(av.ContainerFormat(name, "r").no_file for name in allowed & av.formats_available)


def test_a_playlist_would_open_nothing_even_if_its_format_were_allowed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(containers.CONTAINER_OPTIONS, "format_whitelist", "concat,mpegts")
    write_clip(tmp_path / "private.ts")
    playlist = b"ffconcat version 1.0\nfile private.ts\n"

    with pytest.raises(VideoError, match="not a video or image"):
        read_video(playlist, 2)
    monkeypatch.setitem(containers.CONTAINER_OPTIONS, "protocol_whitelist", "file")
    assert len(read_video(playlist, 2).frames) == 2


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_tags_need_not_be_utf_8(tmp_path, name):
    content = write_video(tmp_path / name, numbered_frames(3)).read_bytes()
    assert b"Lavf" in content
    assert frame_numbers(read_video(content.replace(b"Lavf", b"caf\xe9"), 3).frames) == [0, 1, 2]


@pytest.fixture
def low_pixel_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PIXELS", 5000)
    monkeypatch.setattr(decoding, "MAX_PIXELS", 5000)
    monkeypatch.setitem(containers.DECODER_OPTIONS, "max_pixels", "5000")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm", "a.ts", "a.avi", "a.flv", "a.gif", "a.apng", "a.h264"])
def test_video_over_the_pixel_limit(tmp_path, low_pixel_limit, name):
    with pytest.raises(VideoError, match="over the limit of 5,000 pixels"):
        read_video(write_video(tmp_path / name, numbered_frames(3, 128, 96)), 2)


@pytest.mark.parametrize(("suffix", "codec"), [(".ts", "libx264"), (".ts", "mpeg2video"), (".mjpeg", "mjpeg")])
def test_video_that_grows_past_the_pixel_limit(tmp_path, low_pixel_limit, suffix, codec):
    small = write_video(tmp_path / f"small{suffix}", numbered_frames(100), codec=codec)
    large = write_video(tmp_path / f"large{suffix}", numbered_frames(100, 128, 96), codec=codec)

    with pytest.raises(VideoError, match="over the limit of 5,000 pixels"):
        read_video(small.read_bytes() + large.read_bytes(), 2)


@pytest.mark.parametrize("side", [9000, 12_000, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_image_over_the_pixel_limit_is_refused_from_its_header(side):
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "PNG")
    data = bytearray(file.getvalue())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))

    with pytest.raises(VideoError, match="over the limit of 67,108,864 pixels"):
        read_video(data, 1)
