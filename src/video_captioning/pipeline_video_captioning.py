"""The `video-captioning` pipeline."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from transformers import Pipeline
from transformers.dynamic_module_utils import custom_object_save
from transformers.pipelines.pt_utils import KeyDataset

from .backends.chat import ChatCaptioner
from .backends.fusion import FusionCaptioner
from .backends.request import Request
from .backends.results import Result, Viewing
from .backends.video_llm import VideoLLM
from .configuration_video_captioning import VideoCaptioningConfig
from .fast import fast_model
from .processing_video_captioning import VideoCaptioningProcessor
from .reader import OpenedVideo, SampledVideo, is_single_video, named_errors, open_video
from .reader.dataset_columns import MEDIA_COLUMNS, undecoded
from .reader.read_ahead import DEFAULT_WORKERS, read_ahead
from .speech import DEFAULT_SPEECH_MODEL, Transcriber
from .text.cues import Cue
from .text.lexicon import LEXICON_NAME, lexicon_path
from .text.subtitles import read_subtitles

UPLOAD_OPTIONS = ("push_to_hub", "repo_id", "private", "token")


class VideoCaptioningPipeline(Pipeline):
    """Says what happens in a video. Build it with `pipeline("video-captioning")`."""

    _load_processor = None  # SmolVLM's stock processor needs torchvision, so a failure here is not the end
    _load_image_processor = False
    _load_video_processor = False
    _load_feature_extractor = False
    _load_tokenizer = False

    model: Any
    processor: Any
    _captioner: Any = None

    def __init__(
        self,
        model: Any,
        processor: Any = None,
        quantize: bool = True,
        speech_model: str = DEFAULT_SPEECH_MODEL,
        local_files_only: bool = False,
        **kwargs: Any,
    ) -> None:
        """Any other option becomes a default for each call.

        Args:
            quantize: Compute in 8 bits on a CPU and in 16 on a GPU. False keeps the model's own precision.
            speech_model: The Whisper model for `use_speech`.
        """
        if quantize not in (True, False):
            raise ValueError(f"quantize must be True or False, not {quantize!r}.")
        self.model, self.processor, self.quantize = model, processor, quantize
        self.local_files_only = local_files_only
        if self._has_own_model:
            processor = processor or VideoCaptioningProcessor.from_pretrained(model.name_or_path)
        else:
            processor = self._follow(model).llm.processor
        kwargs.setdefault("num_workers", DEFAULT_WORKERS)
        super().__init__(model, processor=processor, **kwargs)
        self.transcriber = Transcriber(speech_model, self.device, local_files_only=local_files_only)
        self._follow(self.model).check(Request.from_options(self._forward_params))

    @property
    def captioner(self) -> FusionCaptioner | ChatCaptioner:
        """What does the work. It follows `model` when that is replaced, moved or trained."""
        return self._follow(fast_model(self.model) if self.quantize and self._has_own_model else self.model)

    @property
    def _has_own_model(self) -> bool:
        return self.model.config.model_type == VideoCaptioningConfig.model_type

    def _follow(self, model: Any) -> Any:
        """The captioner for `model`, which the hooks use until the next call."""
        kept = self._captioner
        if self._has_own_model:
            if not (isinstance(kept, FusionCaptioner) and kept.model is model and kept.processor is self.processor):
                self._captioner = FusionCaptioner(model, self.processor)
        elif not (isinstance(kept, ChatCaptioner) and kept.llm.model is model):
            llm = VideoLLM(model, self.processor)
            self._captioner = ChatCaptioner(llm, self.quantize, local_files_only=self.local_files_only)
        return self._captioner

    def __getstate__(self) -> dict[str, Any]:
        """`Dataset.map` pickles the pipeline. Packed int8 weights cannot be pickled, and are made again."""
        return {**vars(self), "_captioner": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._follow(self.model)

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        """Caption one video or many.

        Args:
            inputs: A path, URL, bytes, file object, frames, image or `datasets` video value; or a list, generator
                or dataset of them.
            batch_size: How many videos go through the model together.
            num_workers: How many threads read the next videos of a list meanwhile. 0 reads each in its turn.
            kwargs: The fields of [`Request`], such as `style` and `return_timestamps`, and options of `generate`,
                such as `num_beams`.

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
        self, generate_kwargs: Any = None, **options: Any
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        """Options are checked together, in `get_iterator`, once a call's have joined the pipeline's own."""
        return {}, {**(generate_kwargs or {}), **options}, {}

    def get_iterator(
        self, inputs: Iterable[Any], num_workers: int, batch_size: int, *parameters: Any
    ) -> Iterator[Any]:
        """Run the hooks on whole batches: the stock collator cannot pad frames or keep several captions together."""
        if not isinstance(batch_size, int) or batch_size < 1:
            raise ValueError(f"batch_size must be a positive whole number, not {batch_size!r}.")
        if not isinstance(num_workers, int) or num_workers < 0:
            raise ValueError(f"num_workers must be a whole number, 0 or more, not {num_workers!r}.")
        request = Request.from_options(parameters[1])
        self.captioner.check(request)
        videos: Iterator[Any] = map(_video_of, inputs)
        if request.subtitles is not None:
            videos = _at_most_one(videos)
        if request.return_timestamps:
            return (self.postprocess(self._narrate(video, request))[0] for video in videos)
        # Only a list is read ahead: a generator may close or reuse its file before the next. Speech needs a model.
        workers = num_workers if isinstance(inputs, list) and len(inputs) > 1 and not request.hears else 0
        viewings = read_ahead(partial(self.preprocess, request=request), videos, workers, max(workers, batch_size))
        batches = iter(lambda: list(islice(viewings, batch_size)), [])
        return (results for batch in batches for results in self.postprocess(self.forward(batch, request=request)))

    def preprocess(self, input_: Any, request: Request) -> Viewing:
        if isinstance(input_, SampledVideo) and not request.hears:
            return Viewing(self._captioner.read(input_))
        with _opened(input_) as opened:
            speech = " ".join(cue.text for cue in self._listen(opened, request) if cue.start < opened.duration)
            return Viewing(self._captioner.sample(opened, request), speech)

    def _forward(self, input_tensors: list[Viewing], request: Request) -> list[list[Result]]:
        return self._captioner.caption(input_tensors, request)

    def postprocess(self, model_outputs: list[list[Result]]) -> list[list[dict[str, Any]]]:
        return [[result.as_dict() for result in results] for results in model_outputs]

    def _narrate(self, video: Any, request: Request) -> list[list[Result]]:
        with _opened(video) as opened, self.device_placement(), torch.no_grad():
            return [[self._captioner.narrate(opened, self._listen(opened, request), request)]]

    def _listen(self, opened: OpenedVideo, request: Request) -> list[Cue]:
        if request.subtitles is not None:
            return read_subtitles(request.subtitles)
        with named_errors(opened.name):
            return self.transcriber.transcribe(opened.file) if request.use_speech else []

    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> None:
        """Save the model and its processor. `merged=True` makes a folder that works offline."""
        self.model.save_pretrained(save_directory, **kwargs)
        upload = {key: kwargs[key] for key in UPLOAD_OPTIONS if key in kwargs}
        self.processor.save_pretrained(save_directory, **upload)
        save_remote_code(self, save_directory)


def _opened(video: Any) -> AbstractContextManager[OpenedVideo]:
    if isinstance(video, SampledVideo):
        raise ValueError("Timestamps and speech need the video itself, not frames sampled from it.")
    return nullcontext(video) if isinstance(video, OpenedVideo) else open_video(video)


def _at_most_one(videos: Iterator[Any]) -> Iterator[Any]:
    for number, video in enumerate(videos):
        if number:
            raise ValueError("A subtitles file belongs to one video. Call the pipeline once for each.")
        yield video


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


def save_remote_code(pipeline: Pipeline, folder: str | os.PathLike) -> None:
    """Add what transformers leaves out: it saves the model's modules, but not the pipeline's or their table."""
    if pipeline.model.config._auto_class is not None:
        custom_object_save(pipeline, folder)
        Path(folder, LEXICON_NAME).write_bytes(lexicon_path(pipeline.model.config).read_bytes())
