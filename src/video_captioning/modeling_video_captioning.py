"""The captioning model: a frozen image encoder, fusion attention, concept tags and a LoRA-adapted decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import AutoModel, Cache, GenerationMixin, SiglipVisionModel
from transformers import initialization as init
from transformers.pytorch_utils import Conv1D
from transformers.utils import ModelOutput

from .configuration_video_captioning import VideoCaptioningConfig
from .model.boundaries import BoundaryHead
from .model.caption_search import Decoding, GenerateOutput, Search, can_search
from .model.cheap_layers import cast_once
from .model.checker import CaptionChecker
from .model.checkpoints import VideoCaptioningPreTrainedModel, format_1_rivals
from .model.concepts import ConceptTagger
from .model.features import EncodedFrames, center, encode_frames, pad_frames, pool_frames
from .model.fusion import FusionAttention, SpatialAttention
from .model.vocabulary import CaptionVocabulary, OutputRows
from .tokens import IGNORED_LABEL


@dataclass(frozen=True)
class VideoFeatures:
    """What the decoder gets of each video."""

    prefix: Tensor  # (videos, prefix length, decoder size), in place of the video tokens
    word_evidence: Tensor  # (videos, vocabulary)
    concepts: Tensor  # (videos, concepts): the tagger's log probabilities

    def select(self, indices: Tensor | list[int]) -> VideoFeatures:
        return VideoFeatures(self.prefix[indices], self.word_evidence[indices], self.concepts[indices])

    def repeat(self, times: int) -> VideoFeatures:
        """Each video `times` over, for beams and for several captions of one video."""
        return self.select(torch.arange(len(self.prefix)).repeat_interleave(times))

    @staticmethod
    def join(parts: Sequence[VideoFeatures]) -> VideoFeatures:
        fields = zip(*((part.prefix, part.word_evidence, part.concepts) for part in parts), strict=True)
        return VideoFeatures(*map(torch.cat, fields))


@dataclass
class VideoCaptioningOutput(ModelOutput):
    """With labels, the loss and each label's log probability (0 where ignored); without them, the logits."""

    loss: Tensor | None = None
    logits: Tensor | None = None
    label_log_probs: Tensor | None = None
    last_hidden_state: Tensor | None = None
    cache: Cache | None = None


class VideoCaptioningModel(VideoCaptioningPreTrainedModel, GenerationMixin):
    """Writes captions for videos. Inputs come from [`VideoCaptioningProcessor`]."""

    input_modalities = ("video", "image", "text")
    accepts_loss_kwargs = False
    _supports_sdpa = True
    _no_split_modules = ("CaptionChecker", "CaptionVocabulary", "ConceptTagger", "FusionAttention")
    image_mean: Tensor
    text_mean: Tensor

    def __init__(self, config: VideoCaptioningConfig) -> None:
        super().__init__(config)
        self.vision_model = SiglipVisionModel(config.vision_config)
        self.register_buffer("image_mean", torch.zeros(config.vision_config.hidden_size))
        self.register_buffer("text_mean", torch.zeros(config.vision_config.hidden_size))
        self.fusion = FusionAttention(config)
        self.tagger = ConceptTagger(config)
        if config.use_boundary_head:
            self.boundaries = BoundaryHead()
        if config.has_checker:
            self.checker = CaptionChecker(config)
        if config.num_rival_axes:
            self.rivals = format_1_rivals(config)
        self.vocabulary = CaptionVocabulary(config)
        self.language_model = AutoModel.from_config(config.text_config)
        self.post_init()
        if config.lora_rank:
            self.add_lora(config.lora_rank)
        self.freeze_backbones()

    def add_lora(self, rank: int) -> None:
        """Give every linear layer of the decoder a new adapter."""
        self.config.lora_rank = rank
        lora = LoraConfig(
            r=rank,
            lora_alpha=self.config.lora_alpha,
            target_modules="all-linear",
            fan_in_fan_out=any(isinstance(module, Conv1D) for module in self.language_model.modules()),
        )
        inject_adapter_in_model(lora, self.language_model)

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, FusionAttention):
            init.normal_(module.queries.weight)
            init.normal_(module.output.weight, std=0.005)  # about the size of GPT-2's word embeddings
        elif isinstance(module, SpatialAttention):
            init.zeros_(module.gain)
        elif isinstance(module, ConceptTagger):
            init.zeros_(module.correction[-1].weight)
        elif isinstance(module, CaptionVocabulary):
            init.normal_(module.control_embeddings.weight, std=0.1)
            init.zeros_(module.evidence_gate.weight)
            init.constant_(module.evidence_gate.bias, 0.7)

    def get_input_embeddings(self) -> nn.Module:
        return self.language_model.get_input_embeddings()

    def get_video_features(self, pixel_values: Tensor, frame_mask: Tensor) -> VideoFeatures:
        """Encode and fuse (videos, frames, 3, height, width) pixels. Padding frames are never encoded."""
        return self.fuse_videos(self.encode_videos(pixel_values, frame_mask))

    def encode(self, pixel_values: Tensor) -> EncodedFrames:
        """Centred embeddings of one video's (frames, 3, height, width) pixels, or of several videos' in a row."""
        raw = encode_frames(self.vision_model, pixel_values.to(self.device), self.config.region_grid)
        return EncodedFrames(center(raw.frames, self.image_mean), center(raw.regions, self.image_mean), raw.patches)

    def encode_videos(self, pixel_values: Tensor, frame_mask: Tensor) -> list[EncodedFrames]:
        """The real frames of each video in a padded batch."""
        encoded, ends = self.encode(pixel_values[frame_mask]), frame_mask.sum(dim=1).cumsum(dim=0).tolist()
        return [encoded[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def fuse_videos(self, videos: Sequence[EncodedFrames]) -> VideoFeatures:
        """The decoder's inputs for encoded videos. Regions that are unknown count as zeros."""
        frame_embeds, frame_mask = pad_frames([video.frames for video in videos])
        count = self.config.region_grid**2
        regions = [pad(video.regions, (0, 0, 0, count - video.regions.shape[1])) for video in videos]
        return self.fuse(frame_embeds, frame_mask, pad_frames(regions)[0])

    def fuse(self, frame_embeds: Tensor, frame_mask: Tensor, region_embeds: Tensor | None = None) -> VideoFeatures:
        """Fuse centred embeddings. One frame of zeros is the empty video."""
        queries = self.fusion(frame_embeds, frame_mask, region_embeds)
        concepts = self.tagger(pool_frames(frame_embeds, frame_mask))
        tags = self.tagger.embed_tags(concepts, self.get_input_embeddings())
        evidence = self.tagger.word_evidence(concepts) * self.config.use_word_evidence
        return VideoFeatures(torch.cat([queries, tags.to(queries)], dim=1), evidence, concepts)

    def forward(
        self,
        input_ids: Tensor,
        pixel_values: Tensor | None = None,
        frame_mask: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        labels: Tensor | None = None,
        targets: Tensor | None = None,
        smoothing: float = 0.0,
        video_features: VideoFeatures | None = None,
        output_rows: OutputRows | None = None,
        cache: Cache | None = None,
        use_cache: bool = False,
        logits_to_keep: int = 0,
        **kwargs: Any,
    ) -> VideoCaptioningOutput:
        """Predict the next tokens.

        Args:
            input_ids: For each video in order, its run of video tokens, then text. With labels, a row may hold
                several videos and captions, kept apart by a 4D `attention_mask` and `position_ids`.
            labels: Aligned with `input_ids`. `targets` are the same, already moved one place left.
            smoothing: Label smoothing. The Trainer takes any argument with "label" in its name for labels.
            video_features: From `get_video_features` or `fuse`, in place of `pixel_values` and `frame_mask`.
        """
        video = video_features or self._encode(pixel_values, frame_mask)
        decoded = self.language_model(
            inputs_embeds=self._embed(input_ids, video),
            attention_mask=attention_mask,
            position_ids=position_ids,
            cache=cache,
            use_cache=use_cache,
        )
        hidden = decoded.last_hidden_state  # (rows, positions, decoder size)

        if labels is not None:
            targets = pad(labels[:, 1:], (0, 1), value=IGNORED_LABEL)
        if targets is not None:
            # Features may also come one for each row, with the prefixes of all that row's videos in one.
            videos = self.video_of_position(input_ids, video.prefix.shape[1])
            return self._score_labels(hidden, targets, video.word_evidence, videos, smoothing)

        rows = output_rows or self.vocabulary.output_rows(self.get_input_embeddings())
        scores = self.vocabulary(hidden[:, -logits_to_keep:], rows, video.word_evidence[:, None, rows.token_ids])
        logits = scores.new_full((*scores.shape[:2], self.config.vocab_size), -torch.inf)
        logits[..., rows.token_ids] = scores
        return VideoCaptioningOutput(logits=logits, last_hidden_state=hidden, cache=decoded.cache)

    def video_of_position(self, input_ids: Tensor, prefix_length: int | None = None) -> Tensor:
        """For each position, the index of the last video that began at or before it."""
        seen = (input_ids == self.config.video_token_id).flatten().cumsum(dim=0).view_as(input_ids)
        return (seen - 1) // (prefix_length or self.config.prefix_length)

    def _embed(self, input_ids: Tensor, video: VideoFeatures) -> Tensor:
        is_video = input_ids == self.config.video_token_id
        embeds = self.vocabulary.embed(input_ids, self.get_input_embeddings())
        return embeds.index_put((is_video,), video.prefix.flatten(0, 1).to(embeds)) if is_video.any() else embeds

    def _encode(self, pixel_values: Tensor | None, frame_mask: Tensor | None) -> VideoFeatures:
        if pixel_values is None or frame_mask is None:
            raise ValueError("Pass the processor's pixel_values and frame_mask, or video_features.")
        return self.get_video_features(pixel_values, frame_mask)

    def _score_labels(
        self, hidden: Tensor, labels: Tensor, evidence: Tensor, video_of_position: Tensor, smoothing: float
    ) -> VideoCaptioningOutput:
        """Run the head on the labelled positions alone."""
        labelled = labels != IGNORED_LABEL
        rows = self.vocabulary.output_rows(self.get_input_embeddings(), labels[labelled])
        logits = self.vocabulary(hidden[labelled], rows, evidence[:, rows.token_ids][video_of_position[labelled]])
        all_log_probs = logits.log_softmax(dim=-1)
        log_probs = all_log_probs.gather(1, torch.searchsorted(rows.token_ids, labels[labelled])[:, None])[:, 0]
        loss = -log_probs.mean().lerp(all_log_probs.mean(), smoothing) if smoothing else -log_probs.mean()
        label_log_probs = log_probs.new_zeros(labels.shape).index_put((labelled,), log_probs)
        return VideoCaptioningOutput(loss=loss, label_log_probs=label_log_probs, last_hidden_state=hidden)

    @torch.no_grad()
    def generate(
        self,
        input_ids: Tensor,
        pixel_values: Tensor | None = None,
        frame_mask: Tensor | None = None,
        video_features: VideoFeatures | None = None,
        **kwargs: Any,
    ) -> Any:
        """Continue the processor's prompts, by greedy search, beam search or sampling."""
        video = video_features or self._encode(pixel_values, frame_mask)
        output = self._search(input_ids, video, kwargs)
        return output.sequences if output else self._generate_stock(input_ids, video, kwargs)

    @torch.no_grad()
    def generate_with_confidence(
        self, input_ids: Tensor, video_features: VideoFeatures, **kwargs: Any
    ) -> GenerateOutput:
        """The sequences of `generate` and their `confidence`, which most searches give without a second pass."""
        if output := self._search(input_ids, video_features, kwargs):
            return output
        sequences = self._generate_stock(input_ids, video_features, kwargs)
        return GenerateOutput(sequences, self.confidence(sequences, video_features))

    def _search(self, input_ids: Tensor, video: VideoFeatures, options: dict[str, Any]) -> GenerateOutput | None:
        """What caption_search.py finds, or None if these options need the loops of transformers."""
        if not can_search(self.generation_config.to_diff_dict() | options, self.vocabulary.speakable):
            return None
        input_ids = input_ids.to(self.device)
        decoder, rows = self.language_model, self.vocabulary.output_rows(self.get_input_embeddings())
        if not self.vocabulary.fixed_rows and torch.is_autocast_enabled(self.device.type):
            decoder, rows = cast_once(decoder, rows)
        decoding = Decoding(decoder, self.vocabulary, rows, self._embed(input_ids, video), video.word_evidence)
        with torch.inference_mode():  # which makes each of a step's hundreds of small operations cheaper
            output = super().generate(input_ids, custom_generate=Search(decoding), **options)
        return GenerateOutput(output.sequences.clone(), output.confidence.clone())

    def _generate_stock(self, input_ids: Tensor, video: VideoFeatures, options: dict[str, Any]) -> Any:
        rows = self.vocabulary.output_rows(self.get_input_embeddings())
        return super().generate(input_ids, video_features=video, output_rows=rows, **options)

    def _expand_inputs_for_generation(self, expand_size: int = 1, **kwargs: Any) -> Any:
        if "video_features" in kwargs:
            kwargs["video_features"] = kwargs["video_features"].repeat(expand_size)
        return super()._expand_inputs_for_generation(expand_size=expand_size, **kwargs)

    def confidence(self, sequences: Tensor, video_features: VideoFeatures) -> Tensor:
        """The geometric mean of the token probabilities of each caption from `generate`, with its end token.

        A caption is what follows its row's last control token: the prompt before that may hold words too.
        """
        is_prompt = (sequences >= self.config.video_token_id).flip(1).cumsum(dim=1).flip(1) > 0
        is_end = (sequences == self.generation_config.eos_token_id) & ~is_prompt
        ignored = is_prompt | (is_end.cumsum(dim=1) - is_end.long() > 0)
        video = video_features.repeat(len(sequences) // len(video_features.prefix))
        output = self(sequences, labels=sequences.masked_fill(ignored, IGNORED_LABEL), video_features=video)
        return (output.label_log_probs.sum(dim=1) / (~ignored).sum(dim=1)).exp()
