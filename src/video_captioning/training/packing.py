"""Batches without padding: several captions behind each video's prefix, several videos in each row."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..features import pad_frames
from ..modeling_video_captioning import VideoCaptioningModel
from ..processing_video_captioning import VideoCaptioningProcessor
from ..tokens import DEFAULT_STYLE, IGNORED_LABEL, STYLES
from ..words import content_words
from .examples import Example

# Longer rows waste less on padding but more on attention between videos that cannot see each other.
ROW_LENGTH = 160
NOT_A_CAPTION = -1

Target = tuple[str, list[int]]  # a style, and the tokens to write in it


class Packer:
    """Collates examples for `TrainingObjective`."""

    def __init__(self, model: VideoCaptioningModel, processor: VideoCaptioningProcessor) -> None:
        self.processor = processor
        self.region_shape = (model.config.region_grid**2, len(model.image_mean))
        self.num_concepts = model.config.num_concepts
        words = [[token for token in ids if token >= 0] for ids in model.tagger.token_ids.tolist()]
        self.concept_of_word = {word.strip(): row for row, word in enumerate(processor.tokenizer.batch_decode(words))}

    def __call__(self, examples: Sequence[Example]) -> dict[str, Any]:
        text: dict[str, Tensor] = {}
        if examples[0].targets:
            text, order = self.pack([self._tokenize(example) for example in examples])
            examples = [examples[index] for index in order]
        return {
            "video": self.stack_videos(examples),
            "text": text,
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

    def _tokenize(self, example: Example) -> list[Target]:
        styles, captions = zip(*example.targets, strict=True)
        return list(zip(styles, self.processor.target_ids(captions), strict=True))

    def _lay_out(self, targets: Sequence[Target]) -> Tensor:
        """(tokens, 4): each token's id, label, position, and the index of its caption."""
        start = self.processor.prefix_length
        prefix = self.processor.prompt_ids(targets[0][0])[:start]
        tokens = [(token, IGNORED_LABEL, position, NOT_A_CAPTION) for position, token in enumerate(prefix)]
        for index, (style, labels) in enumerate(targets):
            inputs = self.processor.prompt_ids(style)[start:] + labels[:-1]
            tokens += [(inputs[step], label, start + step, index) for step, label in enumerate(labels)]
        return torch.tensor(tokens)

    def pack(self, targets_by_video: Sequence[Sequence[Target]]) -> tuple[dict[str, Tensor], list[int]]:
        """The decoder's inputs, and the order in which the videos appear in them."""
        videos = [self._lay_out(targets) for targets in targets_by_video]
        lengths = [len(tokens) for tokens in videos]
        rows: list[list[int]] = [[] for _ in range(min(len(videos), math.ceil(sum(lengths) / ROW_LENGTH)))]
        for index in sorted(range(len(videos)), key=lambda index: -lengths[index]):
            min(rows, key=lambda row: sum(lengths[member] for member in row)).append(index)

        packed = pad_sequence([torch.cat([videos[index] for index in row]) for row in rows], True, NOT_A_CAPTION)
        input_ids, labels, positions, caption = packed.unbind(dim=-1)
        is_padding = input_ids < 0
        video = (positions == 0).cumsum(dim=1)
        sees = (video[:, :, None] == video[:, None]) & (
            (caption[:, :, None] == caption[:, None]) | (caption[:, None] == NOT_A_CAPTION)
        )
        inputs = {
            "input_ids": input_ids.masked_fill(is_padding, self.processor.tokenizer.eos_token_id),
            "targets": labels.masked_fill(is_padding, IGNORED_LABEL),
            "position_ids": positions.clamp(min=0),
            "attention_mask": torch.where(sees.tril(), 0.0, -torch.inf)[:, None],
        }
        return inputs, [index for row in rows for index in row]


def _public_style(example: Example) -> str:
    """The style to sample in for self-critical training."""
    return next((style for style, _ in example.targets if style in STYLES), DEFAULT_STYLE)
