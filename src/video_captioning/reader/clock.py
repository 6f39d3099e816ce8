"""The player's clock, which runs on where a recording's own restarts or leaps, and keeps picture and sound in step."""

import math
from dataclasses import dataclass
from typing import IO, NamedTuple

import av
import numpy as np
from av.container import InputContainer

from .containers import open_container, read_packets, sound_stream

# Sound that starts or ends this near the picture differs by the encoder's delay, which is no part of the programme.
_ENCODER_DELAY_SECONDS = 0.25
# Containers round their times. Only a longer jump in the sound is a real one.
JITTER_SECONDS = 0.1
# Broadcasts and cameras stamp packets with a clock that ran on while nothing was recorded. In these formats, a longer
# time with neither picture nor sound is a splice and not a pause. FFmpeg draws the same line.
_SPLICE_SECONDS = 10
_LEAPING_FORMATS = ("mpegts", "mpeg", "dhav", "ty")
# These store the time of decoding, which never goes back within one recording. In others, FFmpeg guesses it.
_FORMATS_WITH_DECODE_TIMES = (*_LEAPING_FORMATS, "flv", "live_flv")
_KEYFRAME_RESTART_SECONDS = 1
# These store lengths of time, and not readings of a clock.
_STEADY_FORMATS = ("mov,mp4,m4a,3gp,3g2,mj2", "avi")


class Stamps(NamedTuple):
    """What a file says about each packet of a stream. Times are in seconds, and NaN where there is none."""

    positions: np.ndarray
    pts: np.ndarray
    dts: np.ndarray
    lengths: np.ndarray
    is_keyframe: np.ndarray


@dataclass(frozen=True)
class Track:
    """A stream's stamps, and the packets at which its clock jumps: True for a leap, and False for a restart."""

    stamps: Stamps
    jumps: dict[int, bool]


def find_jumps(format_name: str, stamps: Stamps, jitter: float) -> Track:
    """The track of a stream whose times may go back by `jitter` seconds without a restart."""
    if format_name in _STEADY_FORMATS:
        return Track(stamps, {})
    has_decode_times = format_name in _FORMATS_WITH_DECODE_TIMES
    times = stamps.dts if has_decode_times else stamps.pts
    timed = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[timed])
    if has_decode_times:
        is_jump = (steps < -jitter) | ((steps > _SPLICE_SECONDS) & (format_name in _LEAPING_FORMATS))
    else:  # B-frames go back in time too, but a keyframe does not.
        is_jump = (steps < -_KEYFRAME_RESTART_SECONDS) & (stamps.is_keyframe[timed[1:]] > 0)
    jumps, latest = {}, 0
    for number, is_leap in zip(timed[1:][is_jump].tolist(), (steps[is_jump] > 0).tolist(), strict=True):
        # The time of decoding can leap a few packets after the time of showing.
        while is_leap and number > latest + 1 and stamps.pts[number - 1] - stamps.dts[number - 1] > _SPLICE_SECONDS:
            number -= 1
        jumps[number], latest = is_leap, number
    return Track(stamps, jumps)


def scan_sound(file: IO[bytes]) -> Track:
    """The track of a file's sound. It is empty if there is no sound, or if the format's clock cannot jump."""
    rows: list[tuple[float | None, ...]] = []
    with open_container(file) as container:
        stream, format_name = sound_stream(container), container.format.name
        if stream and format_name not in _STEADY_FORMATS:
            rows = [(each.pos, each.pts, each.dts, each.duration or 0) for each in read_packets(container, stream)]
        tick = float(stream.time_base or 0) if stream else 0
    positions, pts, dts, lengths = np.array(rows, np.float64).reshape(-1, 4).T
    stamps = Stamps(positions, pts * tick, dts * tick, lengths * tick, np.ones(len(rows)))
    return find_jumps(format_name, stamps, JITTER_SECONDS)


def clock_shifts(picture: Track, sound: Track) -> tuple[np.ndarray, np.ndarray]:
    """The seconds to add to each packet of the picture and of the sound, so that both play on through every jump."""
    players = _Player(picture), _Player(sound)
    if picture.jumps or sound.jumps:
        # A packet with no position of its own lies where the one before it does.
        positions = [np.maximum.accumulate(np.nan_to_num(track.stamps.positions)) for track in (picture, sound)]
        for is_sound in (np.argsort(np.concatenate(positions), kind="stable") >= len(positions[0])).tolist():
            players[is_sound].play_next(other=players[not is_sound])
    return players[0].shifts, players[1].shifts


def sound_lead(container: InputContainer, picture_start: float) -> float:
    """The seconds that a player spends on sound before it shows the first frame."""
    starts = (stated_start(stream) for stream in container.streams.audio)
    lead = picture_start - min((start for start in starts if start is not None), default=picture_start)
    return lead if lead > _ENCODER_DELAY_SECONDS else 0.0


def stated_start(stream: av.stream.Stream) -> float | None:
    """The second at which FFmpeg says a stream starts. After looking for a few seconds, it gives the container's."""
    return float(stream.start_time * stream.time_base) if stream.start_time is not None and stream.time_base else None


class _Player:
    """Places the packets of one track on the player's clock, one at a time. A run lasts from one jump to the next."""

    def __init__(self, track: Track) -> None:
        self._jumps = track.jumps
        self._ends = track.stamps.pts + track.stamps.lengths
        firsts = [0, *track.jumps] if len(self._ends) else []
        spans = zip(np.fmin.reduceat(track.stamps.pts, firsts), np.fmax.reduceat(self._ends, firsts), strict=True)
        self._runs = dict(zip(firsts, spans, strict=True))
        self._number = 0
        self.shifts = np.zeros(len(self._ends))
        self.shift, self.end, self.run_end = 0.0, -math.inf, -math.inf

    def play_next(self, other: _Player) -> None:
        start, end = self._runs.get(self._number, (math.nan, math.nan))
        if not math.isnan(start):
            self.shift = other.shift if self.end == -math.inf else self._resume_at(start, other) - start
            self.run_end = end + self.shift
        self.shifts[self._number] = self.shift
        self.end = max(self.end, self._ends[self._number] + self.shift)  # A NaN leaves it as it was.
        self._number += 1

    def _resume_at(self, start: float, other: _Player) -> float:
        """When to play a run that is stamped `start`.

        The other track's clock fits if that track goes on through a pause of this one, or has met the same splice
        already. Otherwise the run follows all that has been played.
        """
        time = start + other.shift
        is_in_reach = time <= other.run_end + _SPLICE_SECONDS
        if is_in_reach and self._jumps[self._number] and other.shift == self.shift:
            return time
        if not is_in_reach or time < self.end - _ENCODER_DELAY_SECONDS:
            time = max(self.end, other.end)
        return time if time > self.end + _ENCODER_DELAY_SECONDS else self.end
