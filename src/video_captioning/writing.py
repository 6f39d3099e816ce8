"""From fused videos to captions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from .alternatives import choose_different, search_options
from .caption_rules import CaptionRules, WholeWords, word_families, word_joints
from .modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from .processing_video_captioning import VideoCaptioningProcessor
from .repetition import without_repeats
from .tokens import DEFAULT_STYLE

SPEECH_EVIDENCE = 2.5


@dataclass(frozen=True)
class Caption:
    text: str
    score: float  # the model's confidence, from 0 to 1


@torch.no_grad()
def write_captions(
    model: VideoCaptioningModel,
    processor: VideoCaptioningProcessor,
    video: VideoFeatures,
    style: str = DEFAULT_STYLE,
    speech: Sequence[str] | None = None,
    triplets: Sequence[Sequence[str]] | None = None,
    bias: Tensor | None = None,
    **options: Any,
) -> list[list[Caption]]:
    """For each video, its `num_return_sequences` captions, best first.

    Args:
        speech: What is said in each video, or "".
        triplets: For each video, the subject, verb and object to write about.
        bias: (videos, vocabulary), added to the log probabilities at each step.
        options: Options of `generate`.
    """
    heard = [processor.speech_ids(said) for said in speech or [""] * len(video.prefix)]
    prompts = [
        processor.video_ids(speech_ids) + processor.request_ids(style, triplet)
        for speech_ids, triplet in zip(heard, triplets or [()] * len(heard), strict=True)
    ]
    video = with_speech(video, heard)
    results: dict[int, list[Caption]] = {}
    for length in set(map(len, prompts)):  # prompts of one length need no padding
        rows = [row for row, prompt in enumerate(prompts) if len(prompt) == length]
        batch, batch_bias = [prompts[row] for row in rows], None if bias is None else bias[rows]
        said = [heard[row] for row in rows]
        written = continue_prompts(model, processor, video.select(rows), batch, batch_bias, said, **options)
        results.update(zip(rows, written, strict=True))
    return [results[row] for row in range(len(prompts))]


def continue_prompts(
    model: VideoCaptioningModel,
    processor: VideoCaptioningProcessor,
    video: VideoFeatures,
    prompts: Sequence[list[int]],
    bias: Tensor | None = None,
    speech_ids: Sequence[list[int]] = (),
    **options: Any,
) -> list[list[Caption]]:
    """The captions that follow prompts of equal length, one prompt for each video."""
    options, wanted = search_options(options, model.generation_config)
    if "stop_strings" in options:
        options["tokenizer"] = processor.tokenizer
    input_ids = torch.tensor(prompts, device=model.device)
    ngram_size = options.get("no_repeat_ngram_size", model.generation_config.no_repeat_ngram_size)
    rules = CaptionRules(input_ids.shape[1], ngram_size, word_families(model.tagger, processor.tokenizer), bias)
    processors = LogitsProcessorList([rules, *(options.get("logits_processor") or ())])
    if any(joints := [word_joints(ids, processor.tokenizer) for ids in speech_ids]):
        processors.insert(0, WholeWords(joints))
    options |= {"no_repeat_ngram_size": 0, "logits_processor": processors}
    mask, shape = torch.ones_like(input_ids), (len(prompts), -1)
    sequences, confidence = model.generate_with_confidence(input_ids, video, attention_mask=mask, **options)
    scores = confidence.view(shape).tolist()
    results = []
    for candidates, confidences in zip(sequences[:, input_ids.shape[1] :].unflatten(0, shape), scores, strict=True):
        texts = [without_repeats(text) for text in processor.decode_captions(candidates)]
        results.append([Caption(texts[index], confidences[index]) for index in choose_different(texts, wanted)])
    return results


def with_speech(video: VideoFeatures, speech_ids: Sequence[Sequence[int]]) -> VideoFeatures:
    """Count each video's spoken words as evidence, so that the decoder need not learn to copy them."""
    spoken = torch.zeros_like(video.word_evidence, dtype=torch.bool)
    rows = [row for row, ids in enumerate(speech_ids) for _ in ids]
    spoken[rows, [token for ids in speech_ids for token in ids]] = True
    raised = video.word_evidence.clamp(min=0) + SPEECH_EVIDENCE
    return replace(video, word_evidence=raised.where(spoken, video.word_evidence))
