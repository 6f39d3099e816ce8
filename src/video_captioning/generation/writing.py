"""The one writer of captions: for clips, events, the search index and training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from ..model.features import EncodedFrames
from ..modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from ..processing_video_captioning import VideoCaptioningProcessor
from ..text.repetition import without_repeats
from ..text.sentences import as_target
from .candidates import FixedDraws, choose_different
from .policy import DecodingPolicy
from .rules import CaptionRules, WholeWords, word_families, word_joints
from .steering import Steering

# What a spoken word gains as evidence. The decoder is trained with it, so it is part of the checkpoint format.
SPEECH_EVIDENCE = 2.5


@dataclass(frozen=True)
class Caption:
    """A sentence, and the model's confidence in it from 0 to 1."""

    text: str
    score: float


class CaptionWriter:
    """Writes candidates for encoded videos, and keeps the best under a `DecodingPolicy`."""

    def __init__(self, model: VideoCaptioningModel, processor: VideoCaptioningProcessor) -> None:
        self.model, self.processor = model, processor

    def write(
        self, videos: Sequence[EncodedFrames], policy: DecodingPolicy, *args: Any, **kwargs: Any
    ) -> list[list[Caption]]:
        """For each video, its best caption and then any that differ most from it. The arguments are `rank`'s."""
        results = []
        for candidates in self.rank(videos, policy, *args, **kwargs):
            texts = [caption.text for caption in candidates]
            results.append([candidates[index] for index in choose_different(texts, policy.num_captions)])
        return results

    @torch.no_grad()
    def rank(
        self,
        videos: Sequence[EncodedFrames],
        policy: DecodingPolicy,
        speech: Sequence[str] = (),
        triplets: Sequence[Sequence[str]] = (),
        features: VideoFeatures | None = None,
        preceding_ids: Sequence[int] = (),
    ) -> list[list[Caption]]:
        """For each video, all of its candidates, best first.

        Args:
            speech: What is said in each video, or "".
            triplets: For each video, the subject, verb and object to write about.
            features: The fused videos, if the caller has them already.
            preceding_ids: Earlier events of a sequence. The prefix in `features` then starts with their videos.
        """
        processor = self.processor
        spoken = [processor.speech_ids(said) for said in speech or [""] * len(videos)]
        prompts = [
            [*preceding_ids, *processor.video_ids(speech_ids), *processor.request_ids(policy.style, triplet)]
            for speech_ids, triplet in zip(spoken, triplets or [()] * len(videos), strict=True)
        ]
        features = with_speech(features or self.model.fuse_videos(videos), spoken)
        bias = self._steering(videos, spoken) if policy.steers else None
        results: dict[int, list[Caption]] = {}
        for length in set(map(len, prompts)):  # prompts of one length need no padding
            rows = [row for row, prompt in enumerate(prompts) if len(prompt) == length]
            input_ids = torch.tensor([prompts[row] for row in rows], device=self.model.device)
            rules = self._rules(length, policy, None if bias is None else bias[rows], [spoken[row] for row in rows])
            sequences, confidence = self._generate(input_ids, features.select(rows), policy, rules)
            for row, candidates, scores in zip(rows, sequences, confidence, strict=True):
                results[row] = self._ranked(candidates, scores, videos[row], policy)
        return [results[row] for row in range(len(videos))]

    @torch.no_grad()
    def fit(self, captions: Sequence[str], video: EncodedFrames) -> Tensor:
        """How well each caption fits the video, by the model's checker."""
        words, end = self.processor.word_ids(list(map(as_target, captions))), self.processor.tokenizer.eos_token_id
        return self.model.checker([[*token_ids, end] for token_ids in words]).fit(video.pooled())

    def _rules(
        self, prompt_length: int, policy: DecodingPolicy, bias: Tensor | None, spoken: Sequence[list[int]]
    ) -> LogitsProcessorList:
        model, tokenizer = self.model, self.processor.tokenizer
        ngram_size = policy.options.get("no_repeat_ngram_size", model.generation_config.no_repeat_ngram_size)
        rules = LogitsProcessorList([CaptionRules(prompt_length, ngram_size, self._families, bias)])
        if any(joints := [word_joints(speech_ids, tokenizer) for speech_ids in spoken]):
            rules.insert(0, WholeWords(joints))
        rules += policy.options.get("logits_processor") or ()
        if policy.num_draws:
            rules.append(FixedDraws(prompt_length, policy.num_draws, model.config.candidate_temperature, policy.seed))
        return rules

    def _generate(
        self, input_ids: Tensor, features: VideoFeatures, policy: DecodingPolicy, rules: LogitsProcessorList
    ) -> tuple[Tensor, Tensor]:
        """Each video's candidates, (videos, candidates, new tokens), and the decoder's confidence in each."""
        options = {**policy.options, "no_repeat_ngram_size": 0, "logits_processor": rules}  # the rules have that one
        if "stop_strings" in options:
            options["tokenizer"] = self.processor.tokenizer
        mask, shape = torch.ones_like(input_ids), (len(input_ids), -1)
        output = self.model.generate_with_confidence(input_ids, features, attention_mask=mask, **options)
        return output.sequences[:, input_ids.shape[1] :].unflatten(0, shape), output.confidence.view(shape)

    def _ranked(
        self, candidates: Tensor, confidence: Tensor, video: EncodedFrames, policy: DecodingPolicy
    ) -> list[Caption]:
        """One video's candidates as captions, in the checker's order if the policy has it choose."""
        config, end = self.model.config, self.processor.tokenizer.eos_token_id
        texts = [without_repeats(text) for text in self.processor.decode_captions(candidates)]
        if not config.has_checker:
            return list(map(Caption, texts, confidence.tolist(), strict=True))
        fit = self.fit(texts, video)
        log_prob = confidence.log() * ((candidates != end).sum(dim=1) + 1).clamp(max=candidates.shape[1])
        scores = (config.score_per_fit * fit + config.score_per_log_prob * log_prob + config.score_offset).sigmoid()
        captions = list(map(Caption, texts, scores.tolist(), strict=True))
        if not policy.checks:
            return captions
        merit = config.checker_weight * fit + log_prob
        return [captions[index] for index in merit.argsort(descending=True, stable=True)]

    @cached_property
    def _steering(self) -> Steering:
        return Steering(self.model, self.processor.tokenizer)

    @property
    def _families(self) -> Tensor:
        return word_families(self.model.tagger, self.processor.tokenizer)


def with_speech(video: VideoFeatures, speech_ids: Sequence[Sequence[int]]) -> VideoFeatures:
    """The features with each video's spoken words as evidence, so that the decoder need not learn to copy them."""
    spoken = torch.zeros_like(video.word_evidence, dtype=torch.bool)
    rows = [row for row, ids in enumerate(speech_ids) for _ in ids]
    spoken[rows, [token for ids in speech_ids for token in ids]] = True
    raised = video.word_evidence.clamp(min=0) + SPEECH_EVIDENCE
    return replace(video, word_evidence=raised.where(spoken, video.word_evidence))
