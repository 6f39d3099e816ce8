"""The `video-captioning` pipeline."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from transformers import BatchFeature, Pipeline
from transformers.pipelines.pt_utils import KeyDataset

from .dataset_columns import MEDIA_COLUMNS, undecoded
from .processing_video_captioning import check_num_frames, check_style
from .reader import is_single_video
from .writing import write_captions

UPLOAD_OPTIONS = ("push_to_hub", "repo_id", "private", "token")


class VideoCaptioningPipeline(Pipeline):
    """Says what happens in a video. Build it with `pipeline("video-captioning")`."""

    _load_processor = True
    _load_image_processor = False
    _load_video_processor = False
    _load_feature_extractor = False
    _load_tokenizer = False

    model: Any
    processor: Any

    def __init__(self, *args: Any, local_files_only: bool = False, **kwargs: Any) -> None:
        # `pipeline()` has already used local_files_only, but passes it on as if it were a call option.
        super().__init__(*args, **kwargs)

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        """Caption one video or many.

        Args:
            inputs: A path, URL, bytes, file object, frames, image or `datasets` video value; or a list, generator
                or dataset of them.
            style: "detailed" (the default) or "concise".
            num_frames: How many frames to look at.
            batch_size: How many videos go through the model together.
            kwargs: Options of `generate`, such as `num_beams`, `do_sample` and `num_return_sequences`.

        Returns:
            For one video, a list of `{"generated_text", "score"}`. For a list of videos, a list of those lists;
            for any other collection, an iterator over them.
        """
        if is_single_video(inputs):
            return super().__call__([inputs], **kwargs)[0]
        if isinstance(inputs, list | tuple):
            return super().__call__(list(inputs), **kwargs) if inputs else []
        return iter(super().__call__((video for video in _without_decoding(inputs)), **kwargs))

    def _sanitize_parameters(
        self, style: str | None = None, num_frames: int | None = None, generate_kwargs: Any = None, **kwargs: Any
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        preprocess_parameters: dict[str, Any] = {}
        if style is not None:
            check_style(style)
            kwargs["style"] = style
        if num_frames is not None:
            check_num_frames(num_frames)
            preprocess_parameters["num_frames"] = num_frames
        return preprocess_parameters, {**(generate_kwargs or {}), **kwargs}, {}

    def get_iterator(
        self, inputs: Iterable[Any], num_workers: int, batch_size: int, *parameters: Any
    ) -> Iterator[Any]:
        """Run the hooks on whole batches: the stock collator cannot pad frames or keep several captions together."""
        if not isinstance(batch_size, int) or batch_size < 1:
            raise ValueError(f"batch_size must be a positive whole number, not {batch_size!r}.")
        # Each video is read as it arrives, because a generator may close or reuse its file before the next.
        videos = (self.processor.read(_video_of(row), parameters[0].get("num_frames")) for row in inputs)
        while batch := list(islice(videos, batch_size)):
            yield from self.run_single(batch, *parameters)

    def preprocess(self, input_: Any, **parameters: Any) -> BatchFeature:
        return self.processor(input_, **parameters)

    def _forward(self, input_tensors: Any, **options: Any) -> Any:
        video = self.model.get_video_features(input_tensors.pop("pixel_values"), input_tensors.pop("frame_mask"))
        return {"captions": write_captions(self.model, self.processor, video, **options)}

    def postprocess(self, model_outputs: Any, **parameters: Any) -> list[list[dict[str, Any]]]:
        return [
            [{"generated_text": caption.text, "score": caption.score} for caption in captions]
            for captions in model_outputs["captions"]
        ]

    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> None:
        """Save the model and its processor. `merged=True` makes a folder that works offline."""
        self.model.save_pretrained(save_directory, **kwargs)
        upload = {key: kwargs[key] for key in UPLOAD_OPTIONS if key in kwargs}
        self.processor.save_pretrained(save_directory, **upload)


def _video_of(row: Any) -> Any:
    """A dataset's row stands for its video."""
    if isinstance(row, Mapping):
        return next((row[column] for column in MEDIA_COLUMNS if column in row), row)
    return row


def _without_decoding(inputs: Any) -> Iterable[Any]:
    """A dataset, or a view of one of its columns, with files in place of decoded videos."""
    if isinstance(inputs, KeyDataset):
        return (row[inputs.key] for row in _without_decoding(inputs.dataset))
    if hasattr(inputs, "column_name") and hasattr(inputs, "source"):  # dataset["video"]
        return (row[inputs.column_name] for row in _without_decoding(inputs.source))
    return undecoded(inputs) if hasattr(inputs, "cast_column") else inputs
