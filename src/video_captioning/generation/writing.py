"""From fused videos to captions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from ..modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from ..processing_video_captioning import VideoCaptioningProcessor
from ..text.repetition import without_repeats
from ..tokens import DEFAULT_STYLE
from .alternatives import beam_count, choose_different, search_options
from .rules import CaptionRules, WholeWords, word_families, word_joints

SPEECH_EVIDENCE = 2.5
# In log probability. Reranking compares sums, which would otherwise favour the shortest caption.
BONUS_PER_TOKEN = 0.4


@dataclass(frozen=True)
class Caption:
    text: str
    score: float  # the model's confidence, from 0 to 1


@dataclass(frozen=True)
class Guidance:
    """What counts for one video's captions beside the decoder's log probabilities."""

    bias: Tensor  # (vocabulary,), added at each step
    rerank: Callable[[Sequence[str]], Tensor] | None = None  # added to the finished beams


@torch.no_grad()
def write_captions(
    model: VideoCaptioningModel,
    processor: VideoCaptioningProcessor,
    video: VideoFeatures,
    style: str = DEFAULT_STYLE,
    speech: Sequence[str] | None = None,
    triplets: Sequence[Sequence[str]] | None = None,
    guidance: Sequence[Guidance] = (),
    **options: Any,
) -> list[list[Caption]]:
    """For each video, its `num_return_sequences` captions, best first.

    Args:
        speech: What is said in each video, or "".
        triplets: For each video, the subject, verb and object to write about.
        guidance: For each video.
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
        batch, guides = [prompts[row] for row in rows], guidance and [guidance[row] for row in rows]
        said = [heard[row] for row in rows]
        written = continue_prompts(model, processor, video.select(rows), batch, guides, said, **options)
        results.update(zip(rows, written, strict=True))
    return [results[row] for row in range(len(prompts))]


def continue_prompts(
    model: VideoCaptioningModel,
    processor: VideoCaptioningProcessor,
    video: VideoFeatures,
    prompts: Sequence[list[int]],
    guidance: Sequence[Guidance] = (),
    speech_ids: Sequence[list[int]] = (),
    **options: Any,
) -> list[list[Caption]]:
    """The captions that follow prompts of equal length, one prompt for each video."""
    options, wanted = search_options(options, model.generation_config)
    beams = beam_count(options, model.generation_config)
    if reranks := beams > 1 and any(guide.rerank for guide in guidance):
        options["num_return_sequences"] = max(beams, wanted)
    if "stop_strings" in options:
        options["tokenizer"] = processor.tokenizer
    input_ids = torch.tensor(prompts, device=model.device)
    ngram_size = options.get("no_repeat_ngram_size", model.generation_config.no_repeat_ngram_size)
    bias = torch.stack([guide.bias for guide in guidance]) if guidance else None
    rules = CaptionRules(input_ids.shape[1], ngram_size, word_families(model.tagger, processor.tokenizer), bias)
    processors = LogitsProcessorList([rules, *(options.get("logits_processor") or ())])
    if any(joints := [word_joints(ids, processor.tokenizer) for ids in speech_ids]):
        processors.insert(0, WholeWords(joints))
    options |= {"no_repeat_ngram_size": 0, "logits_processor": processors}
    mask, shape = torch.ones_like(input_ids), (len(prompts), -1)
    sequences, confidence = model.generate_with_confidence(input_ids, video, attention_mask=mask, **options)
    results = []
    for row, candidates in enumerate(sequences[:, input_ids.shape[1] :].unflatten(0, shape)):
        texts = [without_repeats(text) for text in processor.decode_captions(candidates)]
        scores = confidence.view(shape)[row]
        captions = list(map(Caption, texts, scores.tolist()))
        if reranks and (rerank := guidance[row].rerank):
            totals = _search_totals(candidates, scores, guidance[row].bias, processor.tokenizer.eos_token_id)
            captions = [captions[index] for index in (totals + rerank(texts)).argsort(descending=True, stable=True)]
        results.append([captions[index] for index in choose_different([item.text for item in captions], wanted)])
    return results


def _search_totals(candidates: Tensor, confidence: Tensor, bias: Tensor, end: int) -> Tensor:
    """Each candidate's log probability, less its costs. A bonus only finds candidates, or forced words would win."""
    lengths = ((candidates != end).sum(dim=1) + 1).clamp(max=candidates.shape[1])
    return lengths * (confidence.log() + BONUS_PER_TOKEN) + bias[candidates].clamp(max=0).sum(dim=1)


def with_speech(video: VideoFeatures, speech_ids: Sequence[Sequence[int]]) -> VideoFeatures:
    """Count each video's spoken words as evidence, so that the decoder need not learn to copy them."""
    spoken = torch.zeros_like(video.word_evidence, dtype=torch.bool)
    rows = [row for row, ids in enumerate(speech_ids) for _ in ids]
    spoken[rows, [token for ids in speech_ids for token in ids]] = True
    raised = video.word_evidence.clamp(min=0) + SPEECH_EVIDENCE
    return replace(video, word_evidence=raised.where(spoken, video.word_evidence))
