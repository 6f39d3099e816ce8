"""Captions from a video chat model, such as SmolVLM2, on frames from our reader."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoProcessor, BatchFeature
from transformers.utils import is_num2words_available, is_torchvision_available
from transformers.video_utils import VideoMetadata

from ..extras import missing_extra
from ..generation.candidates import choose_different
from ..generation.policy import search_options
from ..generation.writing import Caption
from ..processing_video_captioning import check_num_frames, check_style
from ..reader import SampledVideo, read_video
from ..text.sentences import as_sentence
from ..tokens import DEFAULT_STYLE

# For each style, what the model is asked and how many tokens it may write.
STYLE_PROMPTS = {
    "concise": ("Describe the main action of this video in one short sentence.", 32),
    "detailed": ("Describe this video in one detailed sentence.", 80),
}
MAX_ANSWER_TOKENS = 256  # for a prompt of the user's
MAX_SPEECH_WORDS = 400
MAX_FRAME_SIDE = 768  # for models that take frames of any size
BUNDLED_ONLY_OPTIONS = ("return_boxes", "return_contact_sheet", "return_triplet", "triplet")
# These accept several tokens in a step, which the score cannot follow.
ASSISTED_OPTIONS = ("assistant_model", "assistant_early_exit", "prompt_lookup_num_tokens")
# These take a prompt apart as text, which loses its frames.
TEXT_ONLY_OPTIONS = ("prefill_chunk_size", "token_healing")
type Prefix = tuple[int, tuple[int, ...]]  # which prompt, and the tokens generated after it


def check_llm_options(options: Mapping[str, Any]) -> None:
    """Refuse the pipeline's options that a video chat model cannot honour."""
    refused = [name for name in BUNDLED_ONLY_OPTIONS if options.get(name)]
    if options.get("event_method") == "sequence":
        refused.append('event_method="sequence"')
    if refused:
        raise ValueError(f"A video LLM cannot do {' or '.join(refused)}. Use the bundled model for that.")
    if assisted := [name for name in ASSISTED_OPTIONS if options.get(name)]:
        raise ValueError(f"{assisted[0]} is not supported: captions are generated one token at a time.")
    if text_only := [name for name in TEXT_ONLY_OPTIONS if options.get(name)]:
        raise ValueError(f"{text_only[0]} is not supported: the prompt holds a video, not only text.")
    prompt = options.get("prompt")
    if prompt is not None and not (isinstance(prompt, str) and prompt.strip()):
        raise ValueError(f"prompt must be some text, not {prompt!r}.")


def load_llm_processor(model: Any, **hub_options: Any) -> Any:
    """The processor that belongs to a model, or an error that says what to install."""
    name = model.name_or_path
    if model.config.model_type == "smolvlm":
        if not is_num2words_available():
            raise missing_extra(name, "llm")
        from .smolvlm_processor import SmolVLMProcessor

        return SmolVLMProcessor.from_pretrained(name, **hub_options)
    try:
        return AutoProcessor.from_pretrained(name, trust_remote_code=False, **hub_options)
    except (ImportError, ValueError) as error:
        if is_torchvision_available() or "torchvision" not in str(error).lower():
            raise
        release, _, build = torch.__version__.partition("+")
        index = f" --index-url https://download.pytorch.org/whl/{build}" if build else ""
        raise ImportError(f"{name} needs torchvision: run pip install torch=={release} torchvision{index}") from error


class VideoLLM:
    """A chat model that is asked about videos. Without a processor, the model's own is loaded."""

    num_frames = 4

    def __init__(self, model: Any, processor: Any = None) -> None:
        self.model, self.processor = model, processor or load_llm_processor(model)
        if getattr(self.processor, "video_processor", None) is None:
            raise ValueError(f"{model.name_or_path} is a {model.config.model_type} model that takes no video.")
        if not self.processor.chat_template:
            raise ValueError(f"{model.name_or_path} has no chat template, so it cannot be asked for a caption.")
        self._takes_squares = model.config.model_type == "smolvlm"
        self.image_size = (
            self.processor.image_processor.max_image_size["longest_edge"] if self._takes_squares else MAX_FRAME_SIDE
        )

    def read(self, video: Any, num_frames: int | None = None) -> SampledVideo:
        """A video's sampled frames, squashed to `image_size`. A video that is already sampled stays as it is."""
        if isinstance(video, SampledVideo):
            return video
        num_frames = self.num_frames if num_frames is None else num_frames
        check_num_frames(num_frames)
        return read_video(video, num_frames, (self.image_size, self.image_size))

    @torch.no_grad()
    def describe(
        self,
        videos: Sequence[SampledVideo],
        style: str = DEFAULT_STYLE,
        prompt: str | None = None,
        speech: Sequence[str] | None = None,
        **options: Any,
    ) -> list[list[Caption]]:
        """For each video, its `num_return_sequences` captions.

        Args:
            prompt: What to ask, in place of the style's request. The answer comes back as the model wrote it.
            speech: What is said in each video, or "".
            options: Options of `generate`.
        """
        check_style(style)
        check_llm_options({"prompt": prompt, **options})
        request, limit = (prompt, MAX_ANSWER_TOKENS) if prompt else STYLE_PROMPTS[style]
        # Chat models often sample by default, and a caption should be the same every time.
        if "generation_config" not in options:
            options.setdefault("do_sample", False)
        options, wanted = search_options(options, self.model.generation_config)
        options.setdefault("max_new_tokens", limit)
        requests = [_with_speech(request, spoken) for spoken in speech or [""] * len(videos)]
        fitted = [self._fit(video) for video in videos]

        captions: dict[int, list[Caption]] = {}
        for shape in dict.fromkeys(video.frames.shape for video in fitted):  # not every processor pads frames
            rows = [row for row, video in enumerate(fitted) if video.frames.shape == shape]
            inputs = self._inputs([fitted[row] for row in rows], [requests[row] for row in rows])
            for row, answers in zip(rows, self._generate(inputs, options, tidy=not prompt), strict=True):
                captions[row] = [answers[index] for index in choose_different([one.text for one in answers], wanted)]
        return [captions[row] for row in range(len(videos))]

    def _fit(self, video: SampledVideo) -> SampledVideo:
        """The frames as squares for SmolVLM, and for other models in their displayed shape, never enlarged."""
        scale = min(self.image_size / max(video.width, video.height), 1)
        width, height = max(round(video.width * scale), 1), max(round(video.height * scale), 1)
        if self._takes_squares:
            width = height = self.image_size
        if video.frames.shape[1:3] == (height, width):
            return video
        return replace(video, frames=read_video(video.frames, len(video.frames), (width, height)).frames)

    def _inputs(self, videos: Sequence[SampledVideo], requests: Sequence[str]) -> BatchFeature:
        # transformers keeps typed control tokens as text, but SmolVLM's placeholder is no token of its vocabulary.
        requests = [text.replace("<video>", "<video >") for text in requests]
        chats = [
            [{"role": "user", "content": [{"type": "video", "video": video.frames}, {"type": "text", "text": text}]}]
            for video, text in zip(videos, requests, strict=True)
        ]
        settings = {
            "video_metadata": [_metadata(video) for video in videos],
            "do_sample_frames": False,
            "input_data_format": "channels_last",
            "padding": True,
            "padding_side": "left",
        }
        if self._takes_squares:
            settings["do_resize"] = False
        inputs = self.processor.apply_chat_template(
            chats,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
            sanitize_control_tokens=True,
            processor_kwargs=settings,
        )
        length = inputs["input_ids"].shape[1]
        limit = getattr(self.model.config.get_text_config(), "max_position_embeddings", None)
        if limit and length >= limit:
            raise ValueError(
                f"The frames and the prompt take {length:,} tokens, and {self.model.name_or_path} reads {limit:,}. "
                "Lower num_frames or shorten the prompt."
            )
        return inputs.to(self.model.device, self.model.dtype)

    def _generate(self, inputs: BatchFeature, options: dict[str, Any], tidy: bool) -> list[list[Caption]]:
        """Every answer to each prompt."""
        tokenizer, count = self.processor.tokenizer, len(inputs["input_ids"])
        confidence = TokenConfidence(count)
        options = {"pad_token_id": tokenizer.pad_token_id, **options}
        options["logits_processor"] = [*(options.get("logits_processor") or ()), confidence.see_scores]
        options["stopping_criteria"] = [*(options.get("stopping_criteria") or ()), confidence.see_choices]
        if "stop_strings" in options:
            options["tokenizer"] = tokenizer
        sequences = self.model.generate(**inputs, **options)
        end_ids = set(np.ravel(options.get("eos_token_id", self.model.generation_config.eos_token_id)).tolist())
        captions = []
        for tokens, score in confidence.answers(sequences, end_ids, options["pad_token_id"]):
            text = tokenizer.decode(tokens, skip_special_tokens=True).strip()
            captions.append(Caption(_as_caption(text, cut_short=end_ids.isdisjoint(tokens)) if tidy else text, score))
        each = len(captions) // count
        return [captions[start : start + each] for start in range(0, len(captions), each)]


def _with_speech(request: str, spoken: str) -> str:
    words = spoken.split()[:MAX_SPEECH_WORDS]
    return f'This is said in the video: "{" ".join(words)}"\n{request}' if words else request


def _metadata(video: SampledVideo) -> VideoMetadata:
    """The frames' times as indices at 1,000 frames a second, since processors work a time out from an index."""
    return VideoMetadata(
        total_num_frames=max(round(video.duration * 1000), len(video.frames)),
        fps=1000,
        width=video.width,
        height=video.height,
        duration=video.duration,
        frames_indices=[round(timestamp * 1000) for timestamp in video.timestamps],
    )


def _as_caption(text: str, cut_short: bool) -> str:
    """The answer as one line. One that ran out of tokens ends with its last whole sentence, if it has one."""
    if cut_short and (whole := re.match(r".*[.!?](?!\S)", text, re.DOTALL)):
        text = whole.group()
    return as_sentence(text, cut_short)


class TokenConfidence:
    """The token probabilities of one call of `generate`: greedy search, sampling or beam search.

    `see_scores` is a logits processor and `see_choices` a stopping criterion, which beam search also shows the
    candidates that end at this step. Neither changes what is generated.
    """

    def __init__(self, num_prompts: int) -> None:
        self.num_prompts = num_prompts
        self.prompt_length = 0
        self._log_probs: dict[Prefix, Tensor] = {}  # the latest step's alone
        self._totals: dict[Prefix, float] = {(prompt, ()): 0.0 for prompt in range(num_prompts)}

    def see_scores(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        self.prompt_length = self.prompt_length or input_ids.shape[1]
        self._log_probs = dict(zip(self._prefixes(input_ids), scores.log_softmax(dim=-1).cpu(), strict=True))
        return scores

    def see_choices(self, input_ids: Tensor, scores: Any, **kwargs: Any) -> Tensor:
        for prompt, tokens in self._prefixes(input_ids):
            parent = (prompt, tokens[:-1])
            self._totals[prompt, tokens] = self._totals[parent] + float(self._log_probs[parent][tokens[-1]])
        return torch.zeros(len(input_ids), dtype=torch.bool, device=input_ids.device)

    def answers(self, sequences: Tensor, end_ids: Collection[int], pad_id: int) -> Iterator[tuple[list[int], float]]:
        """Each row's new tokens, with its end token and no padding, and the geometric mean of their probabilities."""
        for prompt, tokens in self._prefixes(sequences):
            last = next((place for place, token in enumerate(tokens) if token in end_ids or token == pad_id), None)
            if last is not None:
                tokens = tokens[: last + (tokens[last] in end_ids and (prompt, tokens[: last + 1]) in self._totals)]
            yield list(tokens), math.exp(self._totals[prompt, tokens] / len(tokens)) if tokens else 0.0

    def _prefixes(self, input_ids: Tensor) -> list[Prefix]:
        rows = input_ids[:, self.prompt_length :].tolist()
        return [(index * self.num_prompts // len(rows), tuple(row)) for index, row in enumerate(rows)]
