"""Every event in one sequence, as start, end and words (Vid2Seq's way).

    <|events|> start end VIDEO speech style words EOS start end VIDEO speech style words EOS ...

Once it has written an event's times, the decoder is shown the frames and the speech between them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, linear

from ..generation.policy import DecodingPolicy
from ..generation.writing import CaptionWriter
from ..model.features import EncodedFrames
from ..modeling_video_captioning import VideoCaptioningModel
from ..progress import progress_bar
from ..text.cues import Cue, Span, spoken_between
from ..tokens import NUM_TIMES
from .narration import Event

# As a start, the window's last time says that no event is left.
LAST_TIME = NUM_TIMES - 1
WINDOW_FRAMES = LAST_TIME
EVENTS_PER_WINDOW = 5
# What the decoder starts from, and corrects: most events begin where the one before ended.
GAP_COST = 3.0
HIDDEN_WEIGHT = 0.25
LEAST_CHANCE = 1e-4


def time_of_frame(frame: Any, num_frames: int) -> Any:
    """The time token nearest to the moment at which a window's frame begins."""
    return (2 * frame * LAST_TIME + num_frames) // (2 * num_frames)


def boundary_logits(model: VideoCaptioningModel, frame_embeds: Tensor) -> Tensor:
    """The proposal head's logits, or no opinion from a model without one and for the empty video."""
    if model.config.use_boundary_head and frame_embeds.any():
        return model.boundaries(frame_embeds).float()
    return frame_embeds.new_full((len(frame_embeds) - 1,), -2.5, dtype=torch.float32)


def boundary_chances(logits: Tensor) -> Tensor:
    """For each time token, the chance of a boundary, from the logits of the gaps between a window's frames."""
    times = time_of_frame(torch.arange(1, len(logits) + 1, device=logits.device), len(logits) + 1)
    chances = logits.new_zeros(NUM_TIMES).scatter_reduce(0, times, logits.sigmoid(), "amax")
    chances[LAST_TIME] = 1.0
    return chances.clamp(LEAST_CHANCE, 1 - LEAST_CHANCE)


def time_logits(
    model: VideoCaptioningModel, hidden: Tensor, chances: Tensor, previous: Tensor, is_end: Tensor
) -> Tensor:
    """Logits over the time tokens, (rows, times), which are -inf for times that would run backwards.

    The decoder's scores add to the log chance that a time is the first boundary after the `previous` one.
    """
    steps = torch.arange(NUM_TIMES, device=hidden.device) - previous[:, None]
    no_boundary = (-chances).log1p() * (steps > 0)
    first_boundary = chances.log() + no_boundary.cumsum(dim=1) - no_boundary
    evidence = first_boundary.where(is_end[:, None], (first_boundary - GAP_COST) * (steps > 0))
    time_embeds = model.vocabulary.control_embeddings.weight[-NUM_TIMES:].float()
    scores = HIDDEN_WEIGHT * linear(layer_norm(hidden.float(), hidden.shape[-1:]), time_embeds)
    return (scores + evidence).masked_fill(steps < is_end[:, None].long(), -torch.inf)


class EventWriter:
    """Writes the events of one video, window by window.

    Args:
        frames_of: Gives the encoded frames of a span of the video.
    """

    def __init__(
        self,
        writer: CaptionWriter,
        policy: DecodingPolicy,
        frames_of: Callable[[Span], EncodedFrames],
        speech: Sequence[Cue] = (),
    ) -> None:
        self.writer, self.policy, self.frames_of, self.speech = writer, policy, frames_of, speech
        self.model, self.processor = writer.model, writer.processor

    @torch.no_grad()
    def __call__(self, frame_embeds: Tensor, edges: Sequence[float], min_duration: float = 0.0) -> list[Event]:
        """A video's events, from embeddings on a regular grid and the seconds at which its steps begin and end."""
        logits, total = boundary_logits(self.model, frame_embeds.to(self.model.device)), len(frame_embeds)
        shortest = max(round(min_duration * total / edges[-1]), 1)
        events: list[Event] = []
        first = 0
        with progress_bar("Captioning", total, "s") as progress:
            while first < total:
                last = min(first + WINDOW_FRAMES, total)
                window = [float(edge) for edge in edges[first : last + 1]]
                written, settled = self._window(logits[first : last - 1], window, shortest, goes_on=last < total)
                events += written
                first += settled
                progress.update(settled)
        return events

    def _window(self, logits: Tensor, edges: list[float], shortest: int, goes_on: bool) -> tuple[list[Event], int]:
        """The events of one window, and how many of its frames they settle."""
        count, chances = len(logits) + 1, boundary_chances(logits)
        times = time_of_frame(torch.arange(count + 1, device=logits.device), count)
        ids, settled = [self.processor.control_id("events")], 0
        events: list[Event] = []
        features = self.model.fuse_videos([self.frames_of((edges[0], edges[-1]))])
        features = replace(features, prefix=features.prefix[:, :0])  # it grows by each event's video

        def choose(previous: int, frames: list[int], is_end: bool) -> int:
            output = self.model(torch.tensor([ids], device=logits.device), video_features=features, logits_to_keep=1)
            hidden = output.last_hidden_state[:, -1]
            flags = torch.tensor([is_end], device=hidden.device)
            scores = time_logits(self.model, hidden, chances[None], times[[previous]], flags)[0]
            frame = frames[int(scores[times[frames]].argmax())]
            ids.append(self.processor.control_id(f"time_{int(times[frame])}"))
            return frame

        while settled < count and len(events) < EVENTS_PER_WINDOW:
            latest = count - shortest
            may_stop = [count] if events else []
            start = choose(settled, [settled, *range(settled + 1, latest + 1), *may_stop], is_end=False)
            if start == count:
                return events, count
            end = choose(start, [*range(start + shortest, latest + 1), count], is_end=True)
            if end == count and goes_on and start > 0:
                return events, start  # the window cut this event short, so the next one starts with it
            span = edges[start], edges[end]
            video, said = self.frames_of(span), spoken_between(self.speech, *span)
            fused = self.model.fuse_videos([video])
            features = replace(fused, prefix=torch.cat([features.prefix, fused.prefix], dim=1))
            ((caption,),) = self.writer.write([video], self.policy, [said], features=features, preceding_ids=ids)
            ids += self.processor.video_ids(self.processor.speech_ids(said))
            ids += self.processor.request_ids(self.policy.style) + self.processor.target_ids([caption.text])[0]
            events.append(Event(*span, caption.text, caption.score))
            settled = end
        return events, settled
