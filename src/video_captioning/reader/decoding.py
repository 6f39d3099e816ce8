"""Decode chosen frames of a video file, and as few others as its codec allows."""

import os
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, cast

import av
from av.video.frame import PictureType

from ..limits import MAX_PIXELS, VideoError, check_frame_size
from .containers import DECODER_OPTIONS, open_container, read_packets, video_streams
from .frame_order import is_interlaced
from .packets import Keyframe, fingerprint, has_large_frames, scan_video, video_stream_at
from .pictures import Picture
from .truncation import check_index

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own VP8 and VP9 decoders drop WebM's alpha.
_MAX_FRAME_THREADS = 4  # each holds frames of its own


class FileClip:
    """A video file, opened with FFmpeg. Close it when done."""

    _packets: Iterator[tuple[int, av.Packet]]

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._container = open_container(file)
        try:
            video_streams(self._container)  # Having no picture is a better reason to give than being cut off.
            check_index(self._container, file)
            self._table = scan_video(self._container, file)
            self._prepare_decoder()
        except BaseException:
            self.close()
            raise
        self.timeline = self._table.timeline
        self._pixel_aspect = float(self._stream.sample_aspect_ratio or 1)
        self._keyframes, self._landmarks = list(self._table.keyframes), self._table.landmarks()
        self._packets = iter(())
        self._next_number = len(self._table.frame_of_packet)
        self._can_seek = bool(self._keyframes)
        self._is_large = has_large_frames(self._stream)
        # The shortcuts are frame threads for large frames, and skipping the frames that nothing refers to.
        self._takes_shortcuts = bool(self._keyframes) or self._is_large
        self._failed_keyframes = 0

    def close(self) -> None:
        self._packets = iter(())  # A generator that is left until Python exits prints a traceback there.
        self._container.close()

    def pictures(self, indices: Iterable[int]) -> Iterator[Picture]:
        previous = -1
        for index, frame in self._frames(deque(indices)):
            if index > previous:
                yield Picture(frame, self.timeline.starts[index], self._pixel_aspect)
                previous = index

    def _prepare_decoder(self) -> None:
        self._stream = video_stream_at(self._container, self._table.stream_index)
        self._decoder = _make_decoder(self._stream)

    def _reopen(self) -> None:
        self.close()
        self._container = open_container(self._file)
        self._prepare_decoder()
        self._packets, self._next_number = enumerate(self._demux()), 0

    def _frames(self, pending: deque[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Work through `pending` in runs, each decoded from one keyframe."""
        while pending:
            keyframe, run = self._keyframe_before(pending[0]), self._run_from(pending)
            for index, frame in _on_screen(self._decode(keyframe, run), run):
                if (self._takes_shortcuts and index != pending[0]) or (keyframe and index > pending[0]):
                    break
                pending.popleft()
                yield index, frame
            if pending and pending[0] <= run[-1]:
                self._take_more_care(keyframe)

    def _take_more_care(self, keyframe: Keyframe | None) -> None:
        """Prepare another try at a run from `keyframe` that missed a frame."""
        if self._takes_shortcuts:  # They lose the whole frames around a damaged one.
            self._takes_shortcuts = False
            self._reopen()
        elif keyframe:
            # It is damaged, or was no keyframe, as with gradual refresh or a wrong index. Each failure drops twice as
            # many neighbours, so that a file whose keyframes all fail is soon decoded in one run.
            position, reach = self._keyframes.index(keyframe), 2**self._failed_keyframes - 1
            del self._keyframes[max(position - reach, 0) : position + reach + 1]
            self._failed_keyframes += 1
        else:
            raise VideoError("none of its frames can be decoded")

    def _keyframe_before(self, index: int) -> Keyframe | None:
        """The keyframe to decode a frame from, or None for the start of the file."""
        keyframes = self._keyframes
        position = bisect_right(keyframes, self._table.packet_of_frame[index], key=lambda keyframe: keyframe.number)
        # In an open group of pictures, a frame stored after a keyframe but shown before it needs the one before.
        while position and self._table.frame_of_packet[keyframes[position - 1].number] > index:
            position -= 1
        return keyframes[position - 1] if position else None

    def _run_from(self, pending: deque[int]) -> list[int]:
        """The first pending frames, up to one that is cheaper to reach from a later keyframe."""
        run: list[int] = []
        last_packet = 0
        for index in pending:
            if run and (keyframe := self._keyframe_before(index)) and keyframe.number > last_packet:
                break
            run.append(index)
            last_packet = max(last_packet, self._table.packet_of_frame[index])
        return run

    def _decode(self, keyframe: Keyframe | None, wanted: list[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """The undamaged frames with their indices, from `keyframe` as far as `wanted` needs, or all if it is None."""
        follows_whole_frame = keyframe is not None
        for count, frame in enumerate(self._decode_packets(keyframe, wanted)):
            if frame is None:
                continue
            if keyframe and frame.pts == keyframe.number and frame.pict_type == PictureType.P and not frame.key_frame:
                return  # The keyframe was not one, and the decoder has predicted it from a grey frame.
            # A frame that the decoder patched up is skipped too, but not a series of them, which may be all there is.
            is_skipped, follows_whole_frame = frame.is_corrupt and follows_whole_frame, not frame.is_corrupt
            if is_skipped:
                continue
            if not self._table.order_known:
                yield min(count, len(self.timeline.starts) - 1), frame
            elif frame.pts is not None and (index := int(self._table.frame_of_packet[frame.pts])) >= 0:
                yield index, frame

    def _decode_packets(self, keyframe: Keyframe | None, wanted: list[int]) -> Iterator[av.VideoFrame | None]:
        """The decoder's frames, with None for each that damage cost. There are none if `keyframe` is damaged."""
        self._move_to(keyframe)
        numbers = set(self._table.packet_of_frame[wanted].tolist())
        interlaced = is_interlaced(self._stream)
        last = max(numbers) + interlaced if keyframe else len(self._table.frame_of_packet) - 1
        skip = keyframe and self._takes_shortcuts and not interlaced and _can_skip_unreferenced(self._decoder)
        for number, packet in self._packets:
            self._next_number = number + 1
            if keyframe and number < keyframe.number:
                continue
            packet.pts = packet.dts = number  # The decoder copies it to the frame, whatever the order.
            self._decoder.skip_frame = "NONREF" if skip and number not in numbers else "DEFAULT"
            frames = self._decode_packet(packet)
            if frames is not None:
                yield from frames
            elif (self._takes_shortcuts and self._is_large) or (keyframe and number == keyframe.number):
                return  # Frame threads report an error some packets late, so it may be the keyframe's.
            elif self._table.frame_of_packet[number] >= 0:
                yield None
            if number >= last:
                break
        yield from self._decode_packet(None) or ()

    def _decode_packet(self, packet: av.Packet | None) -> list[av.VideoFrame] | None:
        """The frames that a packet brings out of the decoder, or None if it is damaged."""
        try:
            return self._decoder.decode(packet)
        except av.FFmpegError as error:
            # A decoder that meets `max_pixels` either keeps the size that it refused, or clears it.
            check_frame_size(self._decoder.width, self._decoder.height)
            if isinstance(error, av.ArgumentError) and not self._decoder.width:
                raise VideoError(f"its frames are damaged or over the limit of {MAX_PIXELS:,} pixels") from error
            return None

    def _move_to(self, keyframe: Keyframe | None) -> None:
        """Arrange that the next packet read is `keyframe` or an earlier one."""
        if keyframe and self._can_seek:
            self._can_seek = self._seek(keyframe)
        if keyframe is None or self._next_number > keyframe.number:
            self._reopen()
        if not self._decoder.is_open and self._takes_shortcuts and self._is_large:
            self._decoder.thread_type = "AUTO"
            self._decoder.thread_count = min(os.process_cpu_count() or 1, _MAX_FRAME_THREADS)
        self._decoder.flush_buffers()

    def _seek(self, keyframe: Keyframe) -> bool:
        """Seek, and check where it landed: formats without an index can overshoot."""
        self._next_number = len(self._table.frame_of_packet)
        with suppress(av.FFmpegError):
            self._container.seek(keyframe.seek_time, stream=self._stream)
            packets = self._demux()
            for packet in packets:
                number = self._landmarks.get(fingerprint(packet))
                if number is not None:
                    self._packets, self._next_number = enumerate(chain([packet], packets), number), number
                    break
        return self._next_number <= keyframe.number

    def _demux(self) -> Iterator[av.Packet]:
        return (packet for packet in read_packets(self._container, self._stream) if packet.size)


def _make_decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    decoder = stream.codec_context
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
