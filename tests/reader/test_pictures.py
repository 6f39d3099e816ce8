"""Orientation, shape and colour, for videos, images and frames in memory."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
from media import frame_numbers, numbered_frames, write_video
from PIL import Image, ImageCms

from video_captioning.reader import VideoError, is_single_video, read_video

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
CORNERS = np.array([[RED, GREEN], [BLUE, WHITE]], np.uint8)
QUARTERS = CORNERS.repeat(16, axis=0).repeat(32, axis=1)
PQ, HLG, BT2020 = 16, 18, 9


def assert_corners(frame, expected):
    height, width, _ = frame.shape
    np.testing.assert_allclose(frame[height // 4 :: height // 2, width // 4 :: width // 2], expected, atol=8)


def save(image, image_format, **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


@pytest.mark.parametrize("size", [None, (40, 24)])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_rotation_and_mirror_flags(tmp_path, rotation, mirrored, size):
    video = read_video(write_video(tmp_path / "clip.mp4", [QUARTERS], rotation=rotation, mirrored=mirrored), 1, size)

    expected = np.rot90(CORNERS, rotation // 90)
    assert_corners(video.frames[0], expected[:, ::-1] if mirrored else expected)
    assert (video.width, video.height) == ((32, 64) if rotation % 180 else (64, 32))
    assert video.frames.shape[2:0:-1] == (size or (video.width, video.height))


@pytest.mark.parametrize(("rotation", "expected"), [(0, (96, 32)), (90, (32, 96))])
def test_pixel_shape_is_applied_before_rotation(tmp_path, rotation, expected):
    video = read_video(
        write_video(tmp_path / "wide.mp4", [QUARTERS], pixel_aspect=Fraction(3, 2), rotation=rotation), 1
    )

    assert (video.width, video.height) == video.frames.shape[2:0:-1] == expected


def test_frames_keep_the_first_size_when_the_stream_changes_it(tmp_path):
    small = write_video(tmp_path / "small.h264", numbered_frames(5))
    large = write_video(tmp_path / "large.h264", numbered_frames(10, 128, 64)[5:])

    video = read_video(small.read_bytes() + large.read_bytes(), 10)

    assert video.frames.shape == (10, 48, 64, 3)
    assert frame_numbers(video.frames) == list(range(10))


def write_tagged(path, signal, transfer, primaries=BT2020):
    """Write one flat frame of an R'G'B' signal from 0 to 1, as 10-bit BT.2020 Y'CbCr."""
    red, green, blue = signal
    luma = 0.2627 * red + 0.6780 * green + 0.0593 * blue
    levels = (64 + 876 * luma, 512 + 896 * (blue - luma) / 1.8814, 512 + 896 * (red - luma) / 1.4746)
    frame = av.VideoFrame(32, 32, "yuv420p10le")
    for plane, level in zip(frame.planes, levels, strict=True):
        plane.update(np.full(plane.buffer_size // 2, round(level), "<u2").tobytes())
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=1, width=32, height=32, pix_fmt="yuv420p10le")
        context = stream.codec_context
        context.color_trc, context.color_primaries, context.colorspace = transfer, primaries, BT2020
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


@pytest.mark.parametrize(
    ("transfer", "signal", "expected"),
    [
        # ITU-R BT.2408's levels for 26 nits (a grey card), reference white, and the peak.
        (PQ, (0.38,) * 3, (108,) * 3),
        (HLG, (0.38,) * 3, (108,) * 3),
        (PQ, (0.58,) * 3, (226,) * 3),
        (HLG, (0.75,) * 3, (226,) * 3),
        (PQ, (1.0,) * 3, (254,) * 3),
    ],
)
def test_hdr_greys(tmp_path, transfer, signal, expected):
    video = read_video(write_tagged(tmp_path / "hdr.mp4", signal, transfer), 1, (16, 16))

    np.testing.assert_allclose(video.frames[0, 8, 8], expected, atol=3)


def test_hdr_colour_is_not_washed_out(tmp_path):
    colour = np.array([60, 180, 90])
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    power = (to_bt2020 @ (colour / 255) ** 2.4 * 203 / 10000) ** (2610 / 16384)
    signal = ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)

    video = read_video(write_tagged(tmp_path / "hdr.mp4", signal, PQ), 1)

    np.testing.assert_allclose(video.frames[0, 8, 8], colour, atol=5)


def test_reserved_colour_tag_is_ignored(tmp_path):
    path = write_video(tmp_path / "clip.mp4", [QUARTERS], codec_options={"colorspace": "3"})

    assert_corners(read_video(path, 1).frames[0], CORNERS)


@pytest.mark.parametrize(
    ("size", "tag", "matrix"),
    [
        ((1280, 536), {}, "ITU709"),
        ((720, 960), {}, "ITU709"),
        ((1024, 576), {}, "ITU601"),
        ((480, 854), {}, "ITU601"),
        ((1280, 720), {"colorspace": "smpte170m"}, "ITU601"),
    ],
)
def test_untagged_hd_is_bt709(tmp_path, size, tag, matrix):
    colour = (30, 200, 60)
    frame = av.VideoFrame.from_image(Image.new("RGB", size, colour)).reformat(format="yuv420p", dst_colorspace=matrix)
    frame.colorspace = 2  # unspecified
    with av.open(str(tmp_path / "clip.mp4"), "w") as container:
        stream = container.add_stream("libx264", 1, {"preset": "ultrafast", **tag}, width=size[0], height=size[1])
        container.mux(stream.encode(frame) + stream.encode(None))

    np.testing.assert_allclose(read_video(tmp_path / "clip.mp4", 1, (8, 8)).frames[0, 4, 4], colour, atol=4)


def test_shrinking_blends_interlaced_fields(tmp_path):
    comb = np.zeros((64, 64, 3), np.uint8)
    comb[::2] = 255
    path = write_video(tmp_path / "clip.mp4", [comb], codec_options={"x264-params": "tff=1"})

    np.testing.assert_allclose(read_video(path, 1, (16, 16)).frames[0, 2:-2], 127, atol=8)


@pytest.mark.parametrize(("name", "options"), [("a.mov", {"codec": "png"}), ("a.webm", {"pixel_format": "yuva420p"})])
def test_transparent_video_lies_over_white(tmp_path, name, options):
    alpha = np.full((32, 64), 255, np.uint8)
    alpha[:16, :32] = 0

    video = read_video(write_video(tmp_path / name, [np.dstack([QUARTERS, alpha])] * 2, **options), 1)

    assert_corners(video.frames[0], [[WHITE, GREEN], [BLUE, WHITE]])


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "AVIF", "BMP", "TIFF", "GIF"])
def test_still_image_formats(image_format):
    video = read_video(save(Image.fromarray(QUARTERS), image_format), 8)

    assert (video.frames.shape, video.timestamps) == ((1, 32, 64, 3), (0.0,))
    assert_corners(video.frames[0], CORNERS)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize(("tag", "expected"), [(2, CORNERS[:, ::-1]), (6, np.rot90(CORNERS, -1))])
def test_exif_orientation(image_format, tag, expected):
    exif = Image.Exif()
    exif[0x0112] = tag
    data = save(Image.fromarray(QUARTERS), image_format, exif=exif)

    for source in (data, Image.open(io.BytesIO(data))):
        assert_corners(read_video(source, 1).frames[0], expected)


@pytest.mark.parametrize(
    ("image", "image_format", "expected"),
    [
        (Image.new("RGBA", (8, 8), (255, 0, 0, 128)), "PNG", (255, 127, 127)),
        (Image.new("LA", (8, 8), (0, 0)), "PNG", WHITE),
        (Image.new("I;16", (8, 8), 16448), "PNG", (64, 64, 64)),
        (Image.new("F", (8, 8), 0.25), "TIFF", (64, 64, 64)),
        (Image.new("1", (8, 8), 1), "PNG", WHITE),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG", RED),
    ],
)
def test_image_modes(image, image_format, expected):
    for source in (image, save(image, image_format)):
        np.testing.assert_allclose(read_video(source, 1).frames[0, 4, 4], expected, atol=2)


def test_colour_profile_is_applied_and_a_broken_one_ignored():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    image = Image.new("RGB", (8, 8), RED)

    np.testing.assert_allclose(read_video(save(image, "PNG", icc_profile=swapped), 1).frames[0, 0, 0], BLUE, atol=3)
    assert tuple(read_video(save(image, "PNG", icc_profile=b"broken"), 1).frames[0, 0, 0]) == RED


@pytest.mark.parametrize("image_format", ["GIF", "PNG", "WEBP", "AVIF"])
def test_animations_are_sampled_by_time(image_format):
    first, *others = map(Image.fromarray, numbered_frames(4))
    data = save(first, image_format, save_all=True, append_images=others, duration=[100, 700, 100, 100])
    opened = Image.open(io.BytesIO(data))

    for source in (data, opened):
        video = read_video(source, 3)
        assert frame_numbers(video.frames) == [1, 2]
        assert (*video.timestamps, video.duration) == pytest.approx((0.1, 0.8, 1.0))
    assert opened.tell() == 0


@pytest.mark.parametrize(
    "convert",
    [
        lambda frames: frames,
        list,
        lambda frames: tuple(map(Image.fromarray, frames)),
        lambda frames: frames.transpose(0, 3, 1, 2),
        lambda frames: frames.astype(np.float32) / 255,
        lambda frames: np.concatenate([frames, np.full_like(frames[..., :1], 255)], axis=-1),
    ],
)
def test_frames_in_memory(convert):
    frames = numbered_frames(10)

    video = read_video(convert(frames), 2)

    np.testing.assert_array_equal(video.frames, frames[[2, 7]])
    assert (video.timestamps, video.duration, video.width, video.height) == ((2.0, 7.0), 10.0, 64, 48)
    assert is_single_video(convert(frames))


def test_tensors():
    torch = pytest.importorskip("torch")
    frames = numbered_frames(4)
    tensor = torch.from_numpy(frames).permute(0, 3, 1, 2)

    np.testing.assert_array_equal(read_video(tensor, 4).frames, frames)
    np.testing.assert_allclose(read_video((tensor / 255).bfloat16().requires_grad_(), 4).frames, frames, atol=1)
    assert is_single_video(tensor) and not is_single_video([tensor, tensor])


def test_frames_and_files_go_through_the_same_scaler(tmp_path):
    frames = numbered_frames(3)
    lossless = write_video(tmp_path / "clip.mov", frames, codec="png", pixel_format="rgb24")

    np.testing.assert_array_equal(read_video(frames, 3, (23, 31)).frames, read_video(lossless, 3, (23, 31)).frames)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([], "no frames"),
        (np.zeros((0, 8, 8, 3), np.uint8), "no frames"),
        (np.zeros((2, 0, 8, 3), np.uint8), "shape"),
        (np.zeros((5, 8, 8), np.uint8), r"got \(5, 8, 8\)"),
        (np.zeros((2, 2, 8, 8, 3), np.uint8), "shape"),
        (np.zeros((2, 8, 8, 3), np.int64), "got int64"),
        (np.full((2, 8, 8, 3), 200.0), "floats from 0 to 1"),
        (np.full((2, 8, 8, 3), np.nan), "floats from 0 to 1"),
        (["a.mp4"], "not str"),
        (None, "expected a path"),
    ],
)
def test_ambiguous_frames_are_refused(value, message):
    with pytest.raises(VideoError, match=message):
        read_video(value, 2)
