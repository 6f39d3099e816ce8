"""A video's sound track, a stretch at a time, on the clock that a player shows."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby, repeat
from typing import IO, NamedTuple

import av
import numpy as np
from av.container import InputContainer

from .clock import JITTER_SECONDS, clock_shifts, scan_sound
from .containers import open_container, read_packets, sound_stream
from .packets import scan_video

SAMPLE_RATE = 16000
# -60 dB of full scale. Nothing quieter is audible speech.
_SILENCE = 32768 // 1000


class _Piece(NamedTuple):
    """Mono 16-bit samples, and the number of the first, counted from the player's zero."""

    position: int
    samples: np.ndarray

    @property
    def end(self) -> int:
        return self.position + len(self.samples)


class SoundTrack:
    """Reads a seekable binary file forwards, and holds only the stretch last asked for. Close it when done."""

    def __init__(self, file: IO[bytes]) -> None:
        self._container = open_container(file)
        self._unread = (piece for piece in _decode(self._container, file) if not _is_silent(piece.samples))
        self._held: deque[_Piece] = deque()

    def close(self) -> None:
        self._container.close()

    def next_audible(self, after: float, seconds: float) -> tuple[float, np.ndarray] | None:
        """The first moment from `after` on that is not silent, and up to `seconds` of float samples from there."""
        first = round(after * SAMPLE_RATE)
        while self._held and self._held[0].end <= first:
            self._held.popleft()
        if not self._held:
            piece = next((piece for piece in self._unread if piece.end > first), None)
            if piece is None:
                return None
            self._held.append(piece)
        first = max(first, self._held[0].position)
        last = first + round(seconds * SAMPLE_RATE)
        while self._held[-1].end < last and (piece := next(self._unread, None)):
            self._held.append(piece)

        pieces = [piece for piece in self._held if piece.position < last]
        samples = np.zeros(pieces[-1].end - pieces[0].position, np.float32)
        for piece in pieces:
            samples[piece.position - pieces[0].position : piece.end - pieces[0].position] = piece.samples / 32768
        return first / SAMPLE_RATE, samples[first - pieces[0].position : last - pieces[0].position]


def _is_silent(samples: np.ndarray) -> bool:
    return max(int(samples.max(initial=0)), -int(samples.min(initial=0))) <= _SILENCE


def _decode(container: InputContainer, file: IO[bytes]) -> Iterator[_Piece]:
    """The default sound track, in pieces that never overlap."""
    stream = sound_stream(container)
    if stream is None:
        return
    with open_container(file) as unread:
        picture = scan_video(unread, file)
    _, shifts = clock_shifts(picture.track, scan_sound(file))

    zero, position = picture.zero, None
    for frame in _mono_frames(container, stream, shifts):
        stated = frame.time - zero if frame.time is not None else (position or 0) / SAMPLE_RATE
        position = round(stated * SAMPLE_RATE) if position is None else position
        jump = stated - position / SAMPLE_RATE
        if jump < -JITTER_SECONDS:
            zero += jump  # There is more sound than its times allow for, and a player plays on.
        elif jump > JITTER_SECONDS:
            position += round(jump * SAMPLE_RATE)
        yield _Piece(position, frame.to_ndarray()[0].copy())
        position += frame.samples


def _mono_frames(container: InputContainer, stream: av.AudioStream, shifts: np.ndarray) -> Iterator[av.AudioFrame]:
    def decoded() -> Iterator[av.AudioFrame]:
        for packet, shift in zip(read_packets(container, stream), chain(shifts, repeat(0)), strict=False):
            if shift and packet.pts is not None:
                packet.pts += round(shift / packet.time_base)
            with suppress(av.FFmpegError):  # A damaged packet is a moment of silence, as in a player.
                yield from stream.decode(packet)

    # Broadcasts change their channels midway, and a resampler takes only one kind of frame.
    for _, frames in groupby(decoded(), key=lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)
        for frame in frames:
            yield from resampler.resample(frame)
        yield from resampler.resample(None)
