"""Less common containers, and common ones that state their streams or times misleadingly."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from media import frame_numbers, numbered_frames, write_video
from PIL import Image

from video_captioning.reader import read_video

FPS = 25


def assert_plays_in_order(source, count):
    for num_frames in (1, 7, count):
        video = read_video(source, num_frames, (64, 48))
        expected = [(2 * index + 1) * count // (2 * num_frames) for index in range(num_frames)]
        assert frame_numbers(video.frames) == expected
        assert (*video.timestamps, video.duration) == pytest.approx(np.divide([*expected, count], FPS), abs=0.002)


def encode(codec, frames, **options):
    """The packets of a bare stream."""
    encoder = av.CodecContext.create(codec, "w")
    encoder.height, encoder.width = frames.shape[1:3]
    encoder.pix_fmt, encoder.framerate, encoder.options = "yuv420p", FPS, options
    pictures = [av.VideoFrame.from_ndarray(pixels, format="rgb24") for pixels in frames]
    return [packet for picture in (*pictures, None) for packet in encoder.encode(picture)]


def jpeg(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("container_format", "codec", "size"),
    [
        ("rm", "rv20", (64, 48)),
        ("dv", "dvvideo", (720, 576)),
        ("yuv4mpegpipe", "rawvideo", (64, 48)),
        ("nut", "libx264", (64, 48)),
        ("ivf", "libvpx", (64, 48)),
        ("swf", "flv", (64, 48)),
        ("wtv", "mpeg2video", (64, 48)),
        ("mjpeg", "mjpeg", (64, 48)),
        ("mpjpeg", "mjpeg", (64, 48)),
        ("smjpeg", "mjpeg", (64, 48)),
    ],
)
def test_other_containers(tmp_path, container_format, codec, size):
    frames = numbered_frames(10, *size)

    assert_plays_in_order(write_video(tmp_path / "a", frames, FPS, codec=codec, container_format=container_format), 10)


def test_a_security_cameras_dav_file():
    data = b""
    for number, packet in enumerate(encode("libx264", numbered_frames(50), g="10", bf="0")):
        picture = bytes([0x80, 0, 64 // 8, 48 // 8, 0x81, 0, 8, FPS])  # the size, H.264, and the rate
        length = 24 + len(picture) + packet.size + 8
        kind, date = 0xFD if packet.is_keyframe else 0xFC, (24 << 26 | 1 << 22 | 1 << 17) + number // FPS
        header = struct.pack("<4sB3xIIIHBx", b"DHAV", kind, number, length, date, 40 * number, len(picture))
        data += header + picture + bytes(packet) + struct.pack("<4sI", b"dhav", length)

    assert_plays_in_order(data, 50)


@pytest.mark.parametrize("padding", [b"", bytes(300), b"\r\n--frame\r\nContent-Type: image/jpeg\r\n\r\n"])
def test_a_series_of_jpegs_is_a_video(padding):
    assert_plays_in_order(padding.join(map(jpeg, numbered_frames(10))), 10)


def test_a_photo_with_further_pictures_is_a_still():
    first, second = numbered_frames(2)
    stereo = io.BytesIO()
    Image.fromarray(first).save(stereo, "MPO", save_all=True, append_images=[Image.fromarray(second)])

    for photo in (stereo, jpeg(first) + jpeg(second[::2, ::2]), jpeg(first, xmp=b"<depth/>") + jpeg(second)):
        assert frame_numbers(read_video(photo, 4).frames) == [0]


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
@pytest.mark.parametrize(("first_count", "expected_count"), [(1, 20), (3, 20), (10, 10)])
def test_a_track_of_stills_gives_way_to_the_video(tmp_path, name, first_count, expected_count):
    with av.open(str(tmp_path / name), "w") as container:
        streams = [container.add_stream("mpeg4", FPS, width=64, height=48) for _ in range(2)]
        for stream, count in zip(streams, (first_count, 20), strict=True):
            for pixels in numbered_frames(count):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            container.mux(stream.encode(None))

    assert_plays_in_order(tmp_path / name, expected_count)


@pytest.mark.parametrize("b_frames", ["0", "2"])
@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_a_program_stream_in_which_most_frames_have_no_time(tmp_path, codec, b_frames):
    frames = numbered_frames(200)
    frames[:, 12:] = 128  # So little is left to code that dozens of frames share one of the container's packets.
    path = write_video(tmp_path / "a.mpg", frames, FPS, codec=codec, codec_options={"g": "20", "bf": b_frames})

    assert_plays_in_order(path, 200)


@pytest.mark.parametrize("b_frames", ["1", "2"])
def test_packed_b_frames_are_shown_in_order(tmp_path, b_frames):
    """Xvid puts a B-frame in the packet of the frame before it, and makes up the count with a placeholder."""
    groups = []
    for packet in encode("mpeg4", numbered_frames(40), g="12", bf=b_frames):
        is_b_frame = bytes(packet).partition(b"\0\0\1\xb6")[2][0] >> 6 == 2
        groups += [] if is_b_frame else [(packet.is_keyframe, [])]
        groups[-1][1].append(bytes(packet).replace(b"\0\0\1\xb2Lavc", b"\0\0\1\xb2DivX503b1393p\0\0\1\xb2Lavc"))
    with av.open(str(tmp_path / "a.avi"), "w") as container:
        stream, number = container.add_mux_stream("mpeg4", FPS, width=64, height=48), 0
        stream.time_base = Fraction(1, FPS)
        for is_keyframe, (first, *others) in groups:
            for index, data in enumerate(
                [first + others[0], *others[1:], b"\0\0\1\xb6\x51\xcf"] if others else [first]
            ):
                packet = av.Packet(data)
                packet.stream, packet.pts, packet.dts = stream, number, number
                packet.is_keyframe = is_keyframe and index == 0
                container.mux(packet)
                number += 1

    assert_plays_in_order(tmp_path / "a.avi", 40)
