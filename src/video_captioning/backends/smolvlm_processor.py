"""SmolVLM's processor without torchvision, which transformers needs for every video processor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import transformers
from transformers import BatchFeature


class FrameProcessor:
    """A video processor made of an image processor: SmolVLM takes a frame as an image that is not split."""

    num_frames = fps = None

    def __init__(self, image_processor: Any) -> None:
        self.image_processor = image_processor

    def __call__(self, videos: Sequence[Sequence[np.ndarray]], video_metadata: Any, **kwargs: Any) -> BatchFeature:
        frames = [list(video) for (video,) in videos]
        inputs = self.image_processor(
            frames, do_resize=False, do_image_splitting=False, input_data_format="channels_last", return_tensors="pt"
        )
        inputs["video_metadata"] = video_metadata
        return inputs


class SmolVLMProcessor(transformers.SmolVLMProcessor):
    """SmolVLM's processor, with a `FrameProcessor` for videos.

    It has its parent's name and saves a video processor's settings, so that transformers loads what it saves.
    """

    # A processor loads the parts that its arguments name.
    def __init__(
        self, image_processor: Any, tokenizer: Any, image_seq_len: int = 169, chat_template: str | None = None
    ) -> None:
        super().__init__(image_processor, tokenizer, None, image_seq_len, chat_template)
        self.video_processor = FrameProcessor(image_processor)

    def to_dict(self) -> dict[str, Any]:
        settings = super().to_dict()
        shared = {key: settings["image_processor"][key] for key in ("image_mean", "image_std", "max_image_size")}
        return settings | {"video_processor": {"video_processor_type": "SmolVLMVideoProcessor", **shared}}
