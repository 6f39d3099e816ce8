"""Decode chosen frames of a video file, and as few others as its codec allows."""

import os
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from typing import IO, cast

import av

from ..limits import MAX_PIXELS, VideoError, check_frame_size
from .containers import DECODER_OPTIONS, choose_video_stream, discard_others, open_container
from .packets import Keyframe, fingerprint, has_large_frames, scan_packets
from .pictures import Picture
from .truncation import check_index

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own VP8 and VP9 decoders drop WebM's alpha.
_FORMATS_WITHOUT_LENGTHS = ("mpegts", "mpeg", "h264", "m4v", "mpegvideo")
_PROGRESSIVE_FIELD_ORDERS = (0, 1)
_MAX_FRAME_THREADS = 4  # each holds frames of its own


class FileClip:
    """A video file, opened with FFmpeg. Close it when done."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._open()
        try:
            check_index(self._container)
            self._table = scan_packets(self._container, self._stream)
            self.timeline = self._table.timeline
            self._pixel_aspect = self._stream.sample_aspect_ratio or Fraction(1)
            self._keyframe_numbers = {keyframe.fingerprint: keyframe.number for keyframe in self._table.keyframes}
            self._packets: Iterator[tuple[int, av.Packet]] = iter(())
            self._next_number = len(self._table.frame_of_packet)
            self._can_seek = bool(self._table.keyframes)
            if self._container.format.name in _FORMATS_WITHOUT_LENGTHS:
                self._check_last_frame()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._container.close()

    def pictures(self, indices: Iterable[int]) -> Iterator[Picture]:
        previous = -1
        for index, frame in self._frames(deque(indices)):
            if index > previous:
                yield Picture(frame, self.timeline.starts[index], self._pixel_aspect)
                previous = index

    def _open(self) -> None:
        self._container = open_container(self._file)
        try:
            self._stream = choose_video_stream(self._container)
            self._decoder = _make_decoder(self._stream)
        except BaseException:
            self.close()
            raise
        discard_others(self._container, self._stream)

    def _check_last_frame(self) -> None:
        """Where the container states no length, the only sign of a cut is that the last frame is incomplete."""
        if self._decoder.name == "hevc":  # Its decoder does not report one.
            return
        index = int(self._table.packet_of_frame.argmax())
        keyframe = self._keyframe_before(index) if self._table.keyframes else None
        for _, frame in self._decode(keyframe, [index]):
            if frame.pts == self._table.packet_of_frame[index] and frame.is_corrupt:
                raise VideoError("the file is cut off: its last frame is incomplete")

    def _frames(self, pending: deque[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Work through `pending` in runs, each decoded from one keyframe."""
        while pending and self._table.keyframes:
            keyframe, run = self._keyframe_before(pending[0]), self._run_from(pending)
            with suppress(av.InvalidDataError):
                for index, frame in _on_screen(self._decode(keyframe, run), run):
                    if index > pending[0] and keyframe is not self._table.keyframes[0]:
                        break
                    pending.popleft()
                    yield index, frame
            if pending and pending[0] <= run[-1]:
                break  # The keyframe was not one, as with gradual refresh or a wrong index.
        if pending:
            wanted = list(pending)
            decoded = self._decode(None, wanted)
            first = next(decoded, None)
            if first is None:
                raise VideoError("none of its frames can be decoded")
            yield from _on_screen(chain([first], decoded), wanted)

    def _keyframe_before(self, index: int) -> Keyframe:
        keyframes = self._table.keyframes
        position = bisect_right(keyframes, self._table.packet_of_frame[index], key=lambda keyframe: keyframe.number)
        # In an open group of pictures, a frame stored after a keyframe but shown before it needs the one before.
        while position and self._table.frame_of_packet[keyframes[position - 1].number] > index:
            position -= 1
        return keyframes[max(position - 1, 0)]

    def _run_from(self, pending: deque[int]) -> list[int]:
        """The first pending frames, up to one that is cheaper to reach from a later keyframe."""
        run: list[int] = []
        last_packet = 0
        for index in pending:
            if run and self._keyframe_before(index).number > last_packet:
                break
            run.append(index)
            last_packet = max(last_packet, self._table.packet_of_frame[index])
        return run

    def _decode(self, keyframe: Keyframe | None, wanted: list[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Frames with their indices, from `keyframe` as far as `wanted` needs, or all of them if it is None."""
        self._move_to(keyframe)
        numbers = set(self._table.packet_of_frame[wanted].tolist())
        # The two fields of an interlaced frame can be two packets.
        interlaced = self._stream.codec_context.field_order not in _PROGRESSIVE_FIELD_ORDERS
        last = max(numbers) + interlaced if keyframe else len(self._table.frame_of_packet) - 1
        skip = keyframe is not None and not interlaced and _can_skip_unreferenced(self._decoder)

        def decode_packets() -> Iterator[av.VideoFrame]:
            for number, packet in self._packets:
                self._next_number = number + 1
                if keyframe and number < keyframe.number:
                    continue
                packet.pts = packet.dts = number  # The decoder copies it to the frame, whatever the order.
                self._decoder.skip_frame = "NONREF" if skip and number not in numbers else "DEFAULT"
                try:
                    yield from self._decode_packet(packet)
                except av.InvalidDataError:
                    if self._table.frame_of_packet[number] >= 0:  # Those before the first keyframe may well fail.
                        raise
                if number >= last:
                    break
            yield from self._decode_packet(None)

        for count, frame in enumerate(decode_packets()):
            if not self._table.order_known:
                yield min(count, len(self.timeline.starts) - 1), frame
            elif frame.pts is not None and (index := int(self._table.frame_of_packet[frame.pts])) >= 0:
                yield index, frame

    def _decode_packet(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return self._decoder.decode(packet)
        except av.ArgumentError as error:  # how a decoder reports `max_pixels`
            raise VideoError(f"its frames are damaged or over the limit of {MAX_PIXELS:,} pixels") from error

    def _move_to(self, keyframe: Keyframe | None) -> None:
        """Arrange that the next packet read is `keyframe` or an earlier one."""
        if keyframe and self._can_seek:
            self._can_seek = self._seek(keyframe)
        if keyframe is None or self._next_number > keyframe.number:
            self.close()
            self._open()
            self._packets, self._next_number = enumerate(self._demux()), 0
        if not self._decoder.is_open and self._suits_frame_threads():
            self._decoder.thread_type = "AUTO"
            self._decoder.thread_count = min(os.cpu_count() or 1, _MAX_FRAME_THREADS)
        self._decoder.flush_buffers()

    def _suits_frame_threads(self) -> bool:
        """Such threads report an error some packets late, so they are not for files where it matters which one."""
        return (
            has_large_frames(self._stream)
            and self._container.format.name not in _FORMATS_WITHOUT_LENGTHS
            and bool((self._table.frame_of_packet >= 0).all())
        )

    def _seek(self, keyframe: Keyframe) -> bool:
        """Seek, and check where it landed: formats without an index can overshoot."""
        self._next_number = len(self._table.frame_of_packet)
        with suppress(av.FFmpegError):
            self._container.seek(keyframe.seek_time, stream=self._stream)
            packets = self._demux()
            for packet in packets:
                number = self._keyframe_numbers.get(fingerprint(packet))
                if number is not None:
                    self._packets, self._next_number = enumerate(chain([packet], packets), number), number
                    break
        return self._next_number <= keyframe.number

    def _demux(self) -> Iterator[av.Packet]:
        return (packet for packet in self._container.demux(self._stream) if packet.size)


def _make_decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    decoder = stream.codec_context
    check_frame_size(decoder.width, decoder.height)
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and decoder.name in _ALPHA_DECODERS:
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(_ALPHA_DECODERS[decoder.name], "r"))
    decoder.options = dict(DECODER_OPTIONS)  # Holds even if the size grows mid-stream.
    return decoder


def _can_skip_unreferenced(decoder: av.VideoCodecContext) -> bool:
    if decoder.name == "hevc":
        # A higher temporal layer may refer to a frame marked as unreferenced. The hvcC record counts the layers.
        record = decoder.extradata or b""
        return len(record) > 21 and record[0] == 1 and (record[21] >> 3) & 7 == 1
    return decoder.name in ("h264", "mpeg1video", "mpeg2video")


def _on_screen(decoded: Iterable[tuple[int, av.VideoFrame]], wanted: list[int]) -> Iterator[tuple[int, av.VideoFrame]]:
    """For each wanted index, its frame; if its packet gave none, the frame before; failing that, the one after."""
    pending = deque(wanted)
    previous = None
    for current in decoded:
        while pending and pending[0] <= current[0]:
            yield current if pending.popleft() == current[0] else previous or current
        if not pending:
            return
        previous = current
    if previous:
        yield from (previous for _ in pending)
