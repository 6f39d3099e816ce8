"""List a video stream's packets without decoding them, to learn its true timing and where decoding can start."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from typing import IO, NamedTuple

import av
import numpy as np
from av.container import InputContainer

from ..limits import VideoError, check_frame_size
from .clock import Stamps, Track, clock_shifts, find_jumps, scan_sound, sound_lead, stated_start
from .containers import open_container, read_packets, video_streams
from .frame_order import frame_times, has_packed_b_frames, mpeg4_frame_types, unpacked_order, without_strays
from .timeline import Timeline

_DEFAULT_RATE = 25
# A track with fewer frames, or fewer in a second, may be a poster or chapter pictures beside the real video.
_MIN_MOVING_FRAMES, _MIN_MOVING_RATE = 5, 0.5

# From this size, decoding the way to a frame costs more than encoding that frame.
LARGE_FRAME_PIXELS = 1280 * 720

type Fingerprint = tuple[int | None, int | None, int]


@dataclass(frozen=True)
class KeyedTimeline(Timeline):
    """The timeline of a video with large frames, and the times of those that decode without any other."""

    keyframe_times: Sequence[float]


class Keyframe(NamedTuple):
    """A packet that decoding can start from."""

    number: int
    seek_time: int
    fingerprint: Fingerprint


@dataclass(frozen=True)
class PacketTable:
    """The packets of a stream, numbered in the order that they are stored and decoded.

    Attributes:
        stream_index: The stream's place in its container.
        timeline: When each frame is shown.
        packet_of_frame: The number of the packet that holds each frame of the timeline.
        frame_of_packet: The reverse, with -1 for packets that are never shown.
        keyframes: Empty if the stream must be decoded from its start.
        order_known: False if only decoding reveals which packet holds which frame.
        track: The packets on the file's own clock.
        zero: The second of that clock at which the timeline starts.
    """

    stream_index: int
    timeline: Timeline
    packet_of_frame: np.ndarray
    frame_of_packet: np.ndarray
    keyframes: list[Keyframe]
    order_known: bool
    track: Track
    zero: float

    def landmarks(self) -> dict[Fingerprint, int]:
        """The numbers of the keyframes that can be told from every other packet after a seek."""
        counts = Counter(keyframe.fingerprint for keyframe in self.keyframes)
        return {mark: number for number, _, mark in self.keyframes if counts[mark] == 1 and mark[:2] != (None, None)}


class _Listing(NamedTuple):
    """What a pass over a stream found. A row is a packet's position, pts, dts, length and whether it is hidden."""

    rows: np.ndarray
    keyframes: list[Keyframe]
    last_repeat: float
    has_decoder_state: bool


def fingerprint(packet: av.Packet) -> Fingerprint:
    """What recognises a packet after a seek."""
    return packet.pos, packet.pts, packet.size


def has_large_frames(stream: av.VideoStream) -> bool:
    return stream.codec_context.width * stream.codec_context.height >= LARGE_FRAME_PIXELS


def scan_video(container: InputContainer, file: IO[bytes]) -> PacketTable:
    """The table of the first video stream that moves, or else of the one with the most frames.

    It reads `container`, freshly opened from `file`, to its end. Headers are no substitute: their counts and
    durations are often absent or wrong.
    """
    tables = []
    for attempt, index in enumerate([stream.index for stream in video_streams(container)]):
        with ExitStack() as stack:
            unread = stack.enter_context(open_container(file)) if attempt else container
            table = _scan_stream(unread, video_stream_at(unread, index), file)
        if table:
            timeline = table.timeline
            if len(timeline.starts) >= max(_MIN_MOVING_FRAMES, _MIN_MOVING_RATE * timeline.duration):
                return table
            tables.append(table)
    if not tables:
        raise VideoError("its video stream holds no frames")
    return max(tables, key=lambda table: len(table.timeline.starts))


def video_stream_at(container: InputContainer, index: int) -> av.VideoStream:
    return next(stream for stream in container.streams.video if stream.index == index)


def _scan_stream(container: InputContainer, stream: av.VideoStream, file: IO[bytes]) -> PacketTable | None:
    """The table of one stream, or None if it has no frame to show."""
    check_frame_size(stream.codec_context.width, stream.codec_context.height)
    rows, keyframes, last_repeat, has_decoder_state = _list_packets(container, stream)
    if not len(rows):
        return None
    positions, stated_pts, stated_dts, stated_lengths, hidden = rows.T
    for times in (stated_pts, stated_dts):
        times[hidden == 0] = without_strays(stream, times[hidden == 0])
    # PyAV's own rationals have 32 bits, and round a product that does not fit.
    tick = Fraction(stream.time_base.num, stream.time_base.den) if stream.time_base else Fraction(1, _DEFAULT_RATE)
    nominal_length = float(1 / ((stream.guessed_rate or stream.average_rate or _DEFAULT_RATE) * tick))
    lengths = np.where(stated_lengths > 0, stated_lengths, nominal_length)
    pts, dts, order_known = frame_times(stream, positions, stated_pts, stated_dts, lengths)

    is_keyframe = np.zeros(len(rows), bool)
    is_keyframe[[keyframe.number for keyframe in keyframes]] = True
    stamps = Stamps(positions, pts * float(tick), dts * float(tick), lengths * float(tick), is_keyframe)
    track = find_jumps(container.format.name, stamps, nominal_length * float(tick))
    if track.jumps:
        pts = pts + np.rint(clock_shifts(track, scan_sound(file))[0] / float(tick))

    shown = (hidden == 0) & ~np.isnan(pts)
    # A recording can begin with frames whose reference it lacks. If it began with a keyframe, they keep their time.
    if keyframes and keyframes[0].number > 0 and not _index_starts_with_keyframe(stream):
        shown &= ~(pts < pts[keyframes[0].number])
    numbers = np.flatnonzero(shown)[::-1]  # Reversed, so that the last of the packets with one time is kept.
    starts, kept = np.unique(pts[numbers], return_index=True)
    if not len(starts):
        return None
    packet_of_frame = numbers[kept]
    frame_of_packet = np.full(len(rows), -1)
    frame_of_packet[packet_of_frame] = np.arange(len(starts))

    last_length = _last_length(starts, stated_lengths[packet_of_frame[-1]], nominal_length, tick)
    end = max(starts[-1] + last_length, last_repeat)
    picture_start = max(float(int(starts[0]) * tick), stated_start(stream) or -np.inf)
    lead = 0.0 if np.isnan(stated_pts).all() else sound_lead(container, picture_start)
    timeline = Timeline(
        ((starts - starts[0]) * tick.numerator / tick.denominator + lead).tolist(),
        float((end - starts[0]) * tick.numerator / tick.denominator + lead),
    )
    if has_decoder_state or not order_known:
        keyframes = []
    elif has_large_frames(stream):
        keyframe_times = sorted(timeline.starts[index] for index in frame_of_packet[is_keyframe] if index >= 0)
        timeline = KeyedTimeline(timeline.starts, timeline.duration, keyframe_times)
    return PacketTable(
        stream.index, timeline, packet_of_frame, frame_of_packet, keyframes, order_known, track, picture_start - lead
    )


def _list_packets(container: InputContainer, stream: av.VideoStream) -> _Listing:
    rows: list[tuple[float | None, ...]] = []
    keyframes: list[Keyframe] = []
    frame_types: list[list[int]] = []
    is_packed = has_packed_b_frames(stream)
    has_decoder_state, last_repeat, last_packet = False, -np.inf, None
    for packet in read_packets(container, stream):
        if not packet.size:  # Theora's way to repeat a frame, and PyAV's end marker
            last_repeat = last_repeat if packet.pts is None else packet.pts + (packet.duration or 0)
            continue
        if packet.is_keyframe:
            times = [time for time in (packet.dts, packet.pts) if time is not None]
            seek_time = min(times, default=keyframes[-1].seek_time if keyframes else 0)
            keyframes.append(Keyframe(len(rows), seek_time, fingerprint(packet)))
            # These reach the decoder once, on a single packet, so a seek would lose them.
            has_decoder_state |= packet.has_sidedata("palette") or packet.has_sidedata("new_extradata")
        if is_packed:
            frame_types.append(mpeg4_frame_types(packet))
        rows.append((packet.pos, packet.pts, packet.dts, packet.duration or 0, packet.is_discard))
        last_packet = packet

    table = np.array(rows, np.float64).reshape(-1, 5)  # None becomes NaN.
    if is_packed:
        table[unpacked_order(frame_types), 1] = np.sort(table[:, 1])
    if last_packet is not None and last_packet.is_corrupt:  # The recording stopped inside it.
        table[-1, 4] = True
    return _Listing(table, keyframes, last_repeat, has_decoder_state)


def _index_starts_with_keyframe(stream: av.VideoStream) -> bool:
    """Whether an MP4 lists its first packet as a keyframe. FFmpeg takes that flag from a damaged one."""
    entries = stream.index_entries
    return stream.container.format.name.startswith("mov,") and len(entries) > 0 and entries[0].is_keyframe


def _last_length(starts: np.ndarray, stated: float, nominal: float, tick: Fraction) -> float:
    """How long the last frame stays. A millisecond or less is a container's placeholder."""
    if stated * tick > 0.001:
        return stated
    return float(np.median(np.diff(starts))) if len(starts) > 1 else nominal
