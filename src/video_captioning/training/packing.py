"""Batches without padding: several captions behind each video's prefix, several videos in each row."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..events.sequence import LAST_TIME, time_of_frame
from ..model.features import pad_frames
from ..modeling_video_captioning import VideoCaptioningModel
from ..processing_video_captioning import VideoCaptioningProcessor
from ..text.words import content_words
from ..tokens import DEFAULT_STYLE, IGNORED_LABEL, NUM_MASKS, STYLES
from .examples import EventSequence, Example, Target

# Longer rows waste less on padding but more on attention between videos that cannot see each other.
ROW_LENGTH = 160
NOT_A_CAPTION = -1

Continuation = tuple[list[int], list[int]]  # a request, and the tokens to write after it
MASKED_SHARE = 0.25
SPAN_TOKENS = 3


class TimeLabel(NamedTuple):
    """A time that the decoder should write."""

    place: int  # among the tokens of its sequence
    time: int
    previous: int
    is_end: bool


class Packer:
    """Collates examples and sequences for `TrainingObjective`."""

    def __init__(self, model: VideoCaptioningModel, processor: VideoCaptioningProcessor) -> None:
        self.processor = processor
        self.region_shape = (model.config.region_grid**2, len(model.image_mean))
        self.num_concepts = model.config.num_concepts
        self.concept_of_word = {word: row for row, word in enumerate(model.tagger.words(processor.tokenizer))}

    def __call__(self, items: Sequence[Example | EventSequence]) -> dict[str, Any]:
        text: dict[str, Tensor] = {}
        times: list[tuple[int, ...]] = []
        if all(_videos_of(item)[0].targets for item in items):
            layouts = [self._lay_out_item(item) for item in items]
            text, order = self.pack([tokens for tokens, _ in layouts])
            items, starts = [items[index] for index in order], _unit_starts(text["position_ids"])
            sequences = [(starts[place], layouts[index][1]) for place, index in enumerate(order) if layouts[index][1]]
            times = [
                (number, start + label.place, *label[1:])
                for number, (start, labels) in enumerate(sequences)
                for label in labels
            ]
        examples = [example for item in items for example in _videos_of(item)]
        return {
            "video": self.stack_videos(examples),
            "text": text,
            "speech": [self.processor.speech_ids(example.speech) for example in examples],
            "sequences": [(item.frame_embeds, _boundaries(item)) for item in items if isinstance(item, EventSequence)],
            "times": torch.tensor(times, dtype=torch.long),  # (labels, 5): sequence, then TimeLabel with a flat place
            "concept_targets": torch.stack([self._concept_shares(example.references) for example in examples]),
            "styles": [_public_style(example) for example in examples],
            "references": [example.references for example in examples],
        }

    def stack_videos(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        """The arguments of the model's `fuse`."""
        frame_embeds, frame_mask = pad_frames([example.frame_embeds for example in examples])
        video = {"frame_embeds": frame_embeds, "frame_mask": frame_mask}
        if any(example.region_embeds is not None for example in examples):
            video["region_embeds"] = torch.zeros(*frame_mask.shape, *self.region_shape)
            for regions, example in zip(video["region_embeds"], examples, strict=True):
                if example.region_embeds is not None:
                    regions[: len(example.region_embeds)] = example.region_embeds
        return video

    def _concept_shares(self, captions: Sequence[str]) -> Tensor:
        known = self.concept_of_word
        rows = [known[word] for caption in captions for word in content_words(caption) if word in known]
        return torch.tensor(rows, dtype=torch.long).bincount(minlength=self.num_concepts) / len(captions)

    def _prefix(self, example: Example) -> list[int]:
        return self.processor.video_ids(self.processor.speech_ids(example.speech))

    def _continuation(self, target: Target) -> Continuation:
        (ids,), control_id = self.processor.target_ids([target.text]), self.processor.control_id
        if target.style == "denoise":
            damaged, hidden = mask_spans(ids[:-1], control_id("mask_0"), target.seed)
            return [control_id("speech"), *damaged, control_id("denoise")], [*hidden, ids[-1]]
        return self.processor.request_ids(target.style, target.triplet), ids

    def _lay_out_item(self, item: Example | EventSequence) -> tuple[Tensor, list[TimeLabel]]:
        if isinstance(item, EventSequence):
            return self._lay_out_sequence(item)
        return lay_out(self._prefix(item), [self._continuation(target) for target in item.targets]), []

    def _lay_out_sequence(self, sequence: EventSequence) -> tuple[Tensor, list[TimeLabel]]:
        task = "transcript" if sequence.events[0].targets[0].style == "transcript" else "events"
        ids, targets, times, previous = [self.processor.control_id(task)], [IGNORED_LABEL], [], 0
        for span, event in zip(sequence.spans, sequence.events, strict=False):
            for frame, is_end in zip(span, (False, True), strict=True):
                time = time_of_frame(frame, len(sequence.frame_embeds))
                times.append(TimeLabel(len(ids) - 1, time, previous, is_end))
                ids.append(self.processor.control_id(f"time_{time}"))
                previous = time
            request, words = self._continuation(event.targets[0])
            ids += self._prefix(event) + request
            targets += [IGNORED_LABEL] * (len(ids) - len(targets) - 1) + words + [IGNORED_LABEL]
            ids += words
        if len(sequence.events) == len(sequence.spans) and previous < LAST_TIME:
            times.append(TimeLabel(len(ids) - 1, LAST_TIME, previous, False))
        return torch.tensor([ids, targets, range(len(ids)), [0] * len(ids)]).T, times

    def pack(self, units: Sequence[Tensor]) -> tuple[dict[str, Tensor], list[int]]:
        """The decoder's inputs for units from `lay_out`, and the order in which the units appear in them."""
        lengths = [len(tokens) for tokens in units]
        num_rows = min(math.ceil(sum(lengths) / ROW_LENGTH), round(sum(lengths) / max(lengths)))
        rows: list[list[int]] = [[] for _ in range(num_rows)]
        for index in sorted(range(len(units)), key=lambda index: -lengths[index]):
            min(rows, key=lambda row: sum(lengths[member] for member in row)).append(index)

        packed = pad_sequence([torch.cat([units[index] for index in row]) for row in rows], True, NOT_A_CAPTION)
        input_ids, labels, positions, caption = packed.unbind(dim=-1)
        is_padding = input_ids < 0
        unit = (positions == 0).cumsum(dim=1)
        sees = (unit[:, :, None] == unit[:, None]) & (
            (caption[:, :, None] == caption[:, None]) | (caption[:, None] == NOT_A_CAPTION)
        )
        inputs = {
            "input_ids": input_ids.masked_fill(is_padding, self.processor.tokenizer.eos_token_id),
            "targets": labels.masked_fill(is_padding, IGNORED_LABEL),
            "position_ids": positions.abs(),  # padding stays apart from position 0, which starts a unit
            "attention_mask": torch.where(sees.tril(), 0.0, -torch.inf)[:, None],
        }
        return inputs, [index for row in rows for index in row]


def lay_out(prefix: Sequence[int], continuations: Sequence[Continuation]) -> Tensor:
    """One video's captions behind its prefix, (tokens, 4): each token's id, label, position and caption's index."""
    tokens = [(token, IGNORED_LABEL, position, NOT_A_CAPTION) for position, token in enumerate(prefix)]
    for index, (request, words) in enumerate(continuations):
        pairs = zip(request + words[:-1], [IGNORED_LABEL] * (len(request) - 1) + words, strict=True)
        tokens += [(token, label, len(prefix) + step, index) for step, (token, label) in enumerate(pairs)]
    return torch.tensor(tokens)


def _videos_of(item: Example | EventSequence) -> Sequence[Example]:
    return item.events if isinstance(item, EventSequence) else [item]


def _unit_starts(position_ids: Tensor) -> list[int]:
    return (position_ids.flatten() == 0).nonzero()[:, 0].tolist()


def _boundaries(sequence: EventSequence) -> Tensor:
    """For each gap between a sequence's frames, whether an event starts or ends there."""
    edges = torch.tensor(sequence.spans).flatten()
    return torch.zeros(len(sequence.frame_embeds) + 1).index_fill(0, edges, 1.0)[1:-1]


def _public_style(example: Example) -> str:
    """The style to sample in for self-critical training."""
    return next((target.style for target in example.targets if target.style in STYLES), DEFAULT_STYLE)


def mask_spans(ids: Sequence[int], first_mask_id: int, seed: int) -> tuple[list[int], list[int]]:
    """The tokens with a sentinel in place of each masked span, and each sentinel followed by what it hides."""
    count = min(max(round(MASKED_SHARE * len(ids) / SPAN_TOKENS), 1), NUM_MASKS)
    starts = np.random.default_rng(seed).integers(len(ids), size=count).tolist()
    masked = {start + offset for start in starts for offset in range(SPAN_TOKENS)}
    damaged, hidden, sentinel = [], [], first_mask_id
    for is_masked, run in groupby(enumerate(ids), key=lambda pair: pair[0] in masked):
        tokens = [token for _, token in run]
        if is_masked:
            damaged.append(sentinel)
            hidden += [sentinel, *tokens]
            sentinel += 1
        else:
            damaged += tokens
    return damaged, hidden
