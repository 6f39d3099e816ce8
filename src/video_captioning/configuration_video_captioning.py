"""The settings that define a captioning model."""

from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig, SiglipVisionConfig

FORMAT_VERSION = 2
# Format 1 ranked its beams by rules, where format 2 has the checker. The rest is the same.
FORMAT_1_SETTINGS = ("detail_bonus", "detail_doubt", "detail_rerank")


class VideoCaptioningConfig(PreTrainedConfig):
    """Configuration of [`VideoCaptioningModel`]. docs/architecture.md describes each part."""

    model_type = "video-captioning"
    sub_configs: ClassVar[dict[str, Any]] = {"vision_config": SiglipVisionConfig, "text_config": AutoConfig}

    format_version: int = FORMAT_VERSION

    vision_config: Any = None
    text_config: Any = None
    # A thin checkpoint fetches the backbones by these names; a self-contained one holds their weights.
    self_contained: bool = True
    vision_backbone: str | None = None
    vision_revision: str | None = None
    text_backbone: str | None = None
    text_revision: str | None = None

    lora_rank: int = 32  # 0 once the adapter is merged into the decoder
    lora_alpha: int = 64

    fusion_size: int = 384
    fusion_intermediate_size: int = 1024
    fusion_layers: int = 2
    fusion_heads: int = 6
    fusion_dropout: float = 0.1
    num_queries: int = 4
    region_grid: int = 3
    use_spatial_attention: bool = True
    use_channel_attention: bool = True
    use_temporal_attention: bool = True
    use_appearance: bool = True
    use_motion: bool = True

    num_concepts: int = 6000
    tagger_size: int = 512
    num_tags: int = 6
    use_word_evidence: bool = True

    num_rival_axes: int = 0  # only format 1 has any
    num_checker_tokens: int = 0  # 0 until training has added a checker
    checker_size: int = 256
    checker_layers: int = 2

    # Decoding: the detailed style draws candidates, and the checker ranks them.
    num_candidates: int = 16
    candidate_temperature: float = 0.8  # at 0, the candidates are beams
    checker_weight: float = 170.0  # of a caption's fit, against its log probability
    # With a checker, a caption's score is the logistic function of these terms, fitted to captions judged true or not.
    score_per_fit: float = 5.4
    score_per_log_prob: float = 0.17
    score_offset: float = -0.1
    # Decoding: a word for a thing costs once its cosine with every region is below these, which suit SigLIP2.
    steering_min_cosine: float = 0.12
    steering_min_cosine_of_people: float = 0.01
    steering_cost_per_cosine: float = 60.0

    # Training sets these as it teaches each skill, so that a model refuses what it never learnt.
    use_boundary_head: bool = False
    skills: list[str] | tuple[str, ...] = ()

    # Control tokens follow the decoder's own vocabulary, and the video placeholder is the first of them.
    video_token_id: int = 50257
    num_control_tokens: int = 160

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"This checkpoint has format version {self.format_version}, and this release of video-captioning "
                f"reads up to version {FORMAT_VERSION}. Upgrade the package."
            )
        if self.fusion_size % self.fusion_heads:
            raise ValueError(f"fusion_size ({self.fusion_size}) must be a multiple of fusion_heads.")
        if not 0 <= self.num_tags <= self.num_concepts:
            raise ValueError(f"num_tags ({self.num_tags}) must be between 0 and num_concepts ({self.num_concepts}).")
        if not self.self_contained and not (self.vision_backbone and self.text_backbone):
            raise ValueError("A model that is not self-contained needs vision_backbone and text_backbone.")
        if not isinstance(self.vision_config, PreTrainedConfig):
            self.vision_config = SiglipVisionConfig(**(self.vision_config or {}))
        if not isinstance(self.text_config, PreTrainedConfig):
            self.text_config = AutoConfig.for_model(**(self.text_config or {"model_type": "gpt2", "n_layer": 6}))
        if self._auto_class is None:  # this is the installed package, so a repository's copy of the code is not wanted
            kwargs = {key: value for key, value in kwargs.items() if key not in ("auto_map", "custom_pipelines")}
        self.format_version = FORMAT_VERSION
        super().__post_init__(**{key: value for key, value in kwargs.items() if key not in FORMAT_1_SETTINGS})

    @property
    def prefix_length(self) -> int:
        """How many of the decoder's positions one video takes."""
        return self.num_queries + self.num_tags

    @property
    def has_checker(self) -> bool:
        return self.num_checker_tokens > 0

    @property
    def vocab_size(self) -> int:
        return self.video_token_id + self.num_control_tokens
