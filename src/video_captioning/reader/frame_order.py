"""The time at which each packet's frame is shown, in files that leave it out or state it wrongly."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# These give H.264 and HEVC packets their times in the order of decoding, which B-frames do not follow.
_DECODE_ORDER_FORMATS = ("avi", "asf", "dhav", "hxvs", "ifv")
# Up to this share of packets without a time is put down to damage, and they are left out.
_STRAY_SHARE = 0.01
# A time is judged by the median of a few packets on each side, beyond the longest run of B-frames.
_NEIGHBOURS, _MAX_B_FRAMES = 5, 16
_STRAY_SECONDS = 1
_PROGRESSIVE_FIELD_ORDERS = (0, 1)
_PACKED_MARK = re.compile(rb"DivX\d+(?:b|Build)\d+p")
_MPEG4_FRAME = re.compile(rb"\x00\x00\x01\xb6(.)", re.DOTALL)
_MPEG4_B_FRAME = 2


class FrameTimes(NamedTuple):
    """The times of a stream's packets, in its own ticks.

    Attributes:
        pts: When each is shown, or NaN if it has no frame of its own.
        dts: When each is decoded, or NaN.
        order_known: If False, `pts` has the right times, but only decoding reveals which frame is shown at which.
    """

    pts: np.ndarray
    dts: np.ndarray
    order_known: bool


def frame_times(
    stream: av.VideoStream, positions: np.ndarray, pts: np.ndarray, dts: np.ndarray, lengths: np.ndarray
) -> FrameTimes:
    """The stated times, completed and corrected."""
    reorders, format_name = bool(stream.codec_context.has_b_frames), stream.container.format.name
    untimed = np.isnan(pts)
    if untimed.all():  # a raw stream
        times = np.cumsum(lengths) - lengths
    elif format_name in _DECODE_ORDER_FORMATS and stream.name in ("h264", "hevc"):
        times = np.where(np.isnan(dts), pts, dts)
    elif untimed.any() and (not reorders or _are_frames(untimed, stream)):
        # MPEG-PS and -TS need only stamp a frame now and then. FFmpeg may copy a stamp to the frame before its own.
        untimed[:-1] |= (pts[:-1] == pts[1:]) & (positions[:-1] == positions[1:])
        times = _fill_in(np.where(untimed, np.nan, np.where(np.isnan(dts), pts, dts) if reorders else pts), lengths)
    else:
        return FrameTimes(_without_early_stamps(pts, lengths) if format_name == "mpeg" else pts, dts, True)
    return FrameTimes(times, times, not reorders)


def without_strays(stream: av.VideoStream, times: np.ndarray) -> np.ndarray:
    """The times, with NaN for each that damage has put far from a clock that runs on around it."""
    timed = np.flatnonzero(~np.isnan(times))
    if len(timed) <= _NEIGHBOURS or not stream.time_base:
        return times
    seconds, numbers = times[timed] * float(stream.time_base), np.arange(len(timed))
    medians = np.median(sliding_window_view(seconds, _NEIGHBOURS), axis=1)
    before = medians[np.maximum(numbers - _MAX_B_FRAMES - _NEIGHBOURS, 0)]
    after = medians[np.minimum(numbers + _MAX_B_FRAMES + 1, len(medians) - 1)]
    is_stray = (after > before) & (np.maximum(seconds - after, before - seconds) > after - before + _STRAY_SECONDS)
    # Near either end a pause looks the same, and the frame after one may be stored before the last B-frames.
    is_stray[:_NEIGHBOURS] &= seconds[:_NEIGHBOURS] > after[:_NEIGHBOURS]
    if stream.codec_context.has_b_frames:
        is_stray[-_NEIGHBOURS - _MAX_B_FRAMES :] = False
    else:
        is_stray[-_NEIGHBOURS:] &= seconds[-_NEIGHBOURS:] > min(_stated_end(stream), seconds[-1]) + _STRAY_SECONDS
    mended = times.copy()
    mended[timed[is_stray]] = np.nan
    return mended


def is_interlaced(stream: av.VideoStream) -> bool:
    """Whether a stream has fields, in which case the two of a frame can be two packets."""
    return stream.codec_context.field_order not in _PROGRESSIVE_FIELD_ORDERS


def has_packed_b_frames(stream: av.VideoStream) -> bool:
    """Whether DivX or Xvid stored B-frames one packet early, which misleads FFmpeg about their times."""
    return stream.name == "mpeg4" and _PACKED_MARK.search(stream.codec_context.extradata or b"") is not None


def mpeg4_frame_types(packet: av.Packet) -> list[int]:
    """The type of each frame in a packet of MPEG-4 Part 2."""
    return [header[0] >> 6 for header in _MPEG4_FRAME.findall(bytes(packet))]


def unpacked_order(frame_types: Sequence[list[int]]) -> list[int]:
    """The numbers of the packets of a stream with packed B-frames, in the order that their frames are shown.

    A packet with two frames leaves its B-frame waiting. The decoder then runs one packet behind, until a placeholder
    lets it catch up. Any frame but a B-frame is shown after the B-frames that follow it.
    """
    order: list[int] = []
    reference: list[int] = []
    is_waiting = False
    for number, types in enumerate(frame_types):
        is_b_frame = types[:1] == [_MPEG4_B_FRAME]
        if is_b_frame or (is_waiting and len(types) < 2):
            order.append(number)
        else:
            order += reference
            reference = [number]
        is_waiting = len(types) > 1 or (is_waiting and is_b_frame)
    return order + reference


def _stated_end(stream: av.VideoStream) -> float:
    """The second at which the header says that the file ends, or infinity."""
    start, duration = stream.container.start_time, stream.container.duration  # type: ignore[attr-defined]
    return (max(start or 0, 0) + duration) / av.time_base if duration else np.inf


def _are_frames(untimed: np.ndarray, stream: av.VideoStream) -> bool:
    """Whether the packets without a time are frames, and not second fields or a few strays."""
    are_second_fields = is_interlaced(stream) and not (untimed[:-1] & untimed[1:]).any()
    return not are_second_fields and untimed.sum() > max(_STRAY_SHARE * len(untimed), 1)


def _without_early_stamps(pts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The times, mended where FFmpeg counted on from a stamp that it gave to the frame before its own.

    Such a stretch begins by leaving out one frame's time, and ends by giving two frames the same.
    """
    steps, mended = np.rint(np.diff(pts) / lengths[1:]), pts.copy()
    for first, last in pairwise(np.flatnonzero(steps != 1)):
        if steps[first] == 2 and steps[last] == 0:
            mended[first + 1 : last + 1] -= lengths[first]
    return mended


def _fill_in(times: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The times with each gap filled by counting frames from the time before it, without passing the next."""
    known = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[known]) / np.diff(known)
    forward = steps[steps > 0]
    usual = np.median(forward if len(forward) > 2 else lengths)
    steps = np.append(np.where(steps > 0, np.minimum(steps, usual), usual), usual)
    numbers = np.arange(len(times))
    before = np.maximum(np.searchsorted(known, numbers, "right") - 1, 0)
    return times[known][before] + (numbers - known[before]) * steps[before]
