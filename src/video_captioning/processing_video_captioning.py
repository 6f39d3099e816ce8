"""Videos and captions to model inputs, and generated tokens back to sentences."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import BatchFeature, ProcessorMixin

from .limits import check_count
from .model.features import pad_frames
from .reader import SampledVideo, is_single_video, read_video
from .text.sentences import as_sentence, as_target
from .text.words import content_words, is_coarse
from .tokens import DEFAULT_STYLE, IGNORED_LABEL, STYLES, control_token

MAX_FRAMES = 256
MAX_CAPTION_TOKENS = 256
SPEECH_TOKENS = 40  # for each caption


def check_style(style: str) -> None:
    if style not in STYLES:
        raise ValueError(f"style must be one of {', '.join(STYLES)}, not {style!r}.")


def check_num_frames(num_frames: int) -> None:
    check_count("num_frames", num_frames, most=MAX_FRAMES)


class VideoCaptioningProcessor(ProcessorMixin):
    """Prepares inputs for [`VideoCaptioningModel`], in training and inference alike."""

    def __init__(
        self, tokenizer: Any, image_size: int = 224, num_frames: int = 4, prefix_length: int = 10, **kwargs: Any
    ) -> None:
        self.image_size = image_size
        self.num_frames = num_frames
        self.prefix_length = prefix_length
        super().__init__(tokenizer, **kwargs)

    def __call__(
        self,
        videos: Any,
        text: str | Sequence[str] | None = None,
        style: str = DEFAULT_STYLE,
        num_frames: int | None = None,
        return_tensors: str = "pt",
    ) -> BatchFeature:
        """Inputs for `generate` or, given one caption for each video as `text`, for the loss.

        Args:
            videos: One video or a list, each of any kind that the pipeline takes or already a `SampledVideo`.
        """
        check_style(style)
        sampled = [self.read(video, num_frames) for video in ([videos] if is_single_video(videos) else videos)]
        pixel_values, frame_mask = pad_frames([self.to_pixels(video.frames) for video in sampled])
        inputs = {"pixel_values": pixel_values, "frame_mask": frame_mask, **self.prompts([style] * len(sampled))}
        if text is not None:
            captions = [text] if isinstance(text, str) else text
            if len(captions) != len(sampled):
                raise ValueError(f"Got {len(captions)} captions for {len(sampled)} videos.")
            targets = [torch.tensor(ids) for ids in self.target_ids(captions)]
            words = pad_sequence(targets, batch_first=True, padding_value=IGNORED_LABEL)
            prompts = inputs["input_ids"]
            inputs["labels"] = torch.cat([torch.full_like(prompts, IGNORED_LABEL), words], dim=1)
            inputs["input_ids"] = torch.cat([prompts, words.where(words >= 0, self.tokenizer.eos_token_id)], dim=1)
            inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])  # padding only ever follows the labels
        return BatchFeature(inputs, tensor_type=return_tensors)

    def read(self, video: Any, num_frames: int | None = None) -> SampledVideo:
        """Sample frames at the encoder's size. A video that is already sampled keeps its frames."""
        size = (self.image_size, self.image_size)
        if isinstance(video, SampledVideo):
            if video.frames.shape[1:3] == size:
                return video
            return replace(video, frames=read_video(video.frames, len(video.frames), size).frames)
        num_frames = self.num_frames if num_frames is None else num_frames
        check_num_frames(num_frames)
        return read_video(video, num_frames, size)

    @staticmethod
    def to_pixels(frames: np.ndarray) -> Tensor:
        """(frames, height, width, 3) bytes to SigLIP's (frames, 3, height, width) in [-1, 1]."""
        return torch.tensor(frames).permute(0, 3, 1, 2) / 127.5 - 1

    def control_id(self, name: str) -> int:
        return self.tokenizer.convert_tokens_to_ids(control_token(name))

    def speech_ids(self, speech: str) -> list[int]:
        """The content words of what was said, each once and within the budget. Those said most are kept first."""
        words = [word for word in content_words(speech.lower()) if not is_coarse(word)]
        if not words:
            return []
        mentions = Counter(re.findall(r"\w+", speech.lower()))
        tokens = dict(zip(words, self.word_ids(words), strict=True))
        kept, room = set(), SPEECH_TOKENS
        for word in sorted(words, key=lambda word: (-mentions[word], -len(word))):
            if len(tokens[word]) <= room:
                kept.add(word)
                room -= len(tokens[word])
        return [token for word in words if word in kept for token in tokens[word]]

    def video_ids(self, speech_ids: Sequence[int] = ()) -> list[int]:
        """The video's placeholders, and what is said in it."""
        speech = [self.control_id("speech"), *speech_ids] if speech_ids else []
        return [self.control_id("video")] * self.prefix_length + speech

    def request_ids(self, style: str, triplet: Sequence[str] = ()) -> list[int]:
        """What follows the video: any triplet to write about, then the style token that starts a caption."""
        if not triplet:
            return [self.control_id(style)]
        (words,) = self.word_ids([", ".join(filter(None, triplet))])
        return [self.control_id("triplet"), *words, self.control_id(style)]

    def prompts(self, styles: Sequence[str]) -> BatchFeature:
        """The text inputs of `generate`, one row for each style."""
        input_ids = torch.tensor([self.video_ids() + self.request_ids(style) for style in styles])
        return BatchFeature({"input_ids": input_ids, "attention_mask": torch.ones_like(input_ids)})

    def word_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokens of texts as they stand inside a sentence. Text that spells a control token stays text."""
        spaced = [f" {text}" for text in texts]
        return self.tokenizer(spaced, add_special_tokens=False, split_special_tokens=True, verbose=False).input_ids

    def target_ids(self, captions: Sequence[str]) -> list[list[int]]:
        """The tokens that the model should write for each caption, end token included."""
        targets = self.word_ids([as_target(caption) for caption in captions])
        for caption, ids in zip(captions, targets, strict=True):
            if len(ids) > MAX_CAPTION_TOKENS:
                raise ValueError(f"The caption {caption[:60]!r}... is longer than {MAX_CAPTION_TOKENS} tokens.")
        return [[*ids, self.tokenizer.eos_token_id] for ids in targets]

    def decode_captions(self, sequences: Tensor) -> list[str]:
        """Sentences from the output of `generate`."""
        texts = self.tokenizer.batch_decode(sequences, skip_special_tokens=True)
        ended = (sequences == self.tokenizer.eos_token_id).any(dim=-1).tolist()
        return [as_sentence(text, cut_short=not whole) for text, whole in zip(texts, ended, strict=True)]
