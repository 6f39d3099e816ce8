"""List a video stream's packets without decoding them, to learn its true timing and where decoding can start."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from ..limits import VideoError
from .containers import SPLICE_SECONDS, SPLICED_FORMATS, sound_lead
from .timeline import Timeline

_DEFAULT_RATE = 25

# From this size, decoding the way to a frame costs more than encoding that frame.
LARGE_FRAME_PIXELS = 1280 * 720


@dataclass(frozen=True)
class KeyedTimeline(Timeline):
    """The timeline of a video with large frames, and the times of those that decode without any other."""

    keyframe_times: Sequence[float]


class Keyframe(NamedTuple):
    """A packet that decoding can start from."""

    number: int
    seek_time: int
    fingerprint: tuple[int | None, int | None, int]


@dataclass(frozen=True)
class PacketTable:
    """The packets of a stream, numbered in the order that they are stored and decoded.

    Attributes:
        timeline: When each frame is shown.
        packet_of_frame: The number of the packet that holds each frame of the timeline.
        frame_of_packet: The reverse, with -1 for packets that are never shown.
        keyframes: Empty if the stream must be decoded from its start.
        order_known: False if only decoding reveals which packet holds which frame.
    """

    timeline: Timeline
    packet_of_frame: np.ndarray
    frame_of_packet: np.ndarray
    keyframes: list[Keyframe]
    order_known: bool


def fingerprint(packet: av.Packet) -> tuple[int | None, int | None, int]:
    """What recognises a packet after a seek."""
    return packet.pos, packet.pts, packet.size


def scan_packets(container: InputContainer, stream: av.VideoStream) -> PacketTable:
    """Read `stream` to its end. Headers are no substitute: their counts and durations are often absent or wrong."""
    tick = stream.time_base or Fraction(1, _DEFAULT_RATE)
    rate = stream.guessed_rate or stream.average_rate or _DEFAULT_RATE
    rows: list[tuple[float, float, int, bool]] = []
    keyframes: list[Keyframe] = []
    has_decoder_state = False
    last_repeat = -np.inf
    for packet in container.demux(stream):
        if not packet.size:  # Theora's way to repeat a frame, and PyAV's end marker
            last_repeat = last_repeat if packet.pts is None else packet.pts + (packet.duration or 0)
            continue
        if packet.is_keyframe:
            times = [time for time in (packet.dts, packet.pts) if time is not None]
            keyframes.append(Keyframe(len(rows), min(times, default=0), fingerprint(packet)))
            # These reach the decoder once, on a single packet, so a seek would lose them.
            has_decoder_state |= packet.has_sidedata("palette") or packet.has_sidedata("new_extradata")
        rows.append((_or_nan(packet.pts), _or_nan(packet.dts), packet.duration or 0, packet.is_discard))
    if not rows:
        raise VideoError("its video stream holds no frames")

    pts, dts, lengths, hidden = np.array(rows, np.float64).T
    nominal_length = float(1 / (rate * tick))
    # Raw streams have no times and AVI only has the order of decoding, which B-frames do not follow.
    untimed = bool(np.isnan(pts).all())
    times_are_decode_order = untimed or (container.format.name in ("avi", "asf") and stream.name in ("h264", "hevc"))
    if untimed:
        lengths = np.where(lengths > 0, lengths, nominal_length)
        pts = np.cumsum(lengths) - lengths
    elif times_are_decode_order:
        pts = np.where(np.isnan(dts), pts, dts)
    elif container.format.name in SPLICED_FORMATS:
        pts = _join_splices(pts, dts, float(SPLICE_SECONDS / tick), nominal_length)

    shown = (hidden == 0) & ~np.isnan(pts)
    if keyframes and keyframes[0].number > 0:  # A recording can begin with frames whose reference it lacks.
        shown &= ~(pts < pts[keyframes[0].number])
    numbers = np.flatnonzero(shown)[::-1]  # Reversed, so that the last of the packets with one time is kept.
    starts, positions = np.unique(pts[numbers], return_index=True)
    if not len(starts):
        raise VideoError("its video stream holds no frames")
    packet_of_frame = numbers[positions]
    frame_of_packet = np.full(len(rows), -1)
    frame_of_packet[packet_of_frame] = np.arange(len(starts))

    end = max(starts[-1] + _last_length(starts, lengths[packet_of_frame[-1]], nominal_length, tick), last_repeat)
    lead = 0.0 if untimed else sound_lead(container, stream, float(int(np.nanmin(pts)) * tick))
    timeline = Timeline(
        ((starts - starts[0]) * tick.numerator / tick.denominator + lead).tolist(),
        float((end - starts[0]) * tick.numerator / tick.denominator + lead),
    )
    order_known = not (times_are_decode_order and stream.codec_context.has_b_frames)
    can_skip = order_known and not has_decoder_state
    if can_skip and has_large_frames(stream):
        indices = frame_of_packet[[keyframe.number for keyframe in keyframes]]
        keyframe_times = sorted(timeline.starts[index] for index in indices if index >= 0)
        timeline = KeyedTimeline(timeline.starts, timeline.duration, keyframe_times)
    return PacketTable(timeline, packet_of_frame, frame_of_packet, keyframes if can_skip else [], order_known)


def has_large_frames(stream: av.VideoStream) -> bool:
    return stream.codec_context.width * stream.codec_context.height >= LARGE_FRAME_PIXELS


def _or_nan(time: int | None) -> float:
    return np.nan if time is None else time


def _join_splices(pts: np.ndarray, dts: np.ndarray, longest_pause: float, frame_length: float) -> np.ndarray:
    """Make the clock run on where it restarts or leaps, as it does between joined MPEG-TS recordings."""
    timed = np.flatnonzero(~np.isnan(dts))
    steps = np.diff(dts[timed])
    parts = np.split(pts.copy(), timed[1:][(steps < -frame_length) | (steps > longest_pause)])
    for before, part in pairwise(parts):
        part += np.fmax.reduce(before) + frame_length - np.fmin.reduce(part)
    return np.concatenate(parts)


def _last_length(starts: np.ndarray, stated: float, nominal: float, tick: Fraction) -> float:
    """How long the last frame stays. A millisecond or less is a container's placeholder."""
    if stated * tick > 0.001:
        return stated
    return float(np.median(np.diff(starts))) if len(starts) > 1 else nominal
