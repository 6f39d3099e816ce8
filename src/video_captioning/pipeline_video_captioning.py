"""The `video-captioning` pipeline."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from operator import length_hint
from pathlib import Path
from typing import Any

from transformers import Pipeline
from transformers.dynamic_module_utils import custom_object_save
from transformers.pipelines.pt_utils import KeyDataset

from .backends.chat import ChatBackend
from .backends.fusion import FusionBackend
from .backends.protocol import Backend, ClipInputs
from .backends.request import Request
from .backends.results import Failure, Result
from .backends.video_llm import VideoLLM, load_llm_processor
from .configuration_video_captioning import VideoCaptioningConfig
from .fast import fast_model
from .limits import VideoError, check_count
from .model.hub_options import HubOptions
from .processing_video_captioning import VideoCaptioningProcessor
from .reader import OpenedVideo, SampledVideo, is_single_video, named_errors, open_video
from .reader.companions import subtitles_beside
from .reader.dataset_columns import MEDIA_COLUMNS, undecoded
from .reader.read_ahead import DEFAULT_WORKERS, read_ahead
from .speech import DEFAULT_SPEECH_MODEL, Transcriber
from .text.cues import Cue
from .text.lexicon import LEXICON_NAME, lexicon_path
from .text.subtitles import read_subtitles

UPLOAD_OPTIONS = ("push_to_hub", "repo_id", "private", "token")
LIST_ITERATOR: Any = type(iter([]))


@dataclass(frozen=True)
class EventInputs:
    """A long video that is still open, what is said in it, and what closes it."""

    video: OpenedVideo
    speech: Sequence[Cue]
    resources: ExitStack


class VideoCaptioningPipeline(Pipeline):
    """Says what happens in a video. Build it with `pipeline("video-captioning")`; `__call__` lists its options."""

    _load_processor = None  # SmolVLM's stock processor needs torchvision, so a failure here is not the end
    _load_image_processor = False
    _load_video_processor = False
    _load_feature_extractor = False
    _load_tokenizer = False

    model: Any
    processor: Any
    _backend: Any = None

    def __init__(
        self,
        model: Any,
        processor: Any = None,
        quantize: bool = True,
        speech_model: str = DEFAULT_SPEECH_MODEL,
        local_files_only: bool = False,
        **kwargs: Any,
    ) -> None:
        """Set up the pipeline. Any option of `__call__` that is given here becomes a default for each call.

        Args:
            quantize: Compute in 8 bits on a CPU and in 16 on a GPU. False keeps the model's own precision.
            speech_model: The Whisper model for `use_speech`.
            local_files_only: Never download a model.
        """
        if quantize not in (True, False):
            raise ValueError(f"quantize must be True or False, not {quantize!r}.")
        self.model, self.processor, self.quantize = model, processor, quantize
        self.hub_options = HubOptions(getattr(model, "hub_options", {}))
        if local_files_only:
            self.hub_options["local_files_only"] = True
        location = self.hub_options | getattr(model, "hub_location", {})
        if self._has_own_model:
            processor = processor or VideoCaptioningProcessor.from_pretrained(model.name_or_path, **location)
            lexicon_path(model)  # as remote code this downloads it, so that captions then work offline
        else:
            processor = processor or load_llm_processor(model, **location)
        kwargs.setdefault("num_workers", DEFAULT_WORKERS)
        super().__init__(model, processor=processor, **kwargs)
        self.transcriber = Transcriber(speech_model, self.device, **self.hub_options)
        self._follow(self.model).check(Request.from_options(self._forward_params))

    @property
    def backend(self) -> Backend:
        """What does the work. It follows `model` when that is replaced, moved or trained."""
        return self._follow(fast_model(self.model) if self.quantize and self._has_own_model else self.model)

    @property
    def _has_own_model(self) -> bool:
        return self.model.config.model_type == VideoCaptioningConfig.model_type

    def _follow(self, model: Any) -> Backend:
        """The back end for `model`, which the hooks use until the next call."""
        kept = self._backend
        if not (kept and kept.model is model and kept.processor is self.processor):
            if self._has_own_model:
                self._backend = FusionBackend(model, self.processor)
            else:
                llm = VideoLLM(model, self.processor)
                self._backend = ChatBackend(llm, self.quantize, **self.hub_options)
        return self._backend

    def __getstate__(self) -> dict[str, Any]:
        """`Dataset.map` pickles the pipeline. Packed int8 weights cannot be pickled, and are made again."""
        return {**vars(self), "_backend": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._follow(self.model)

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        """Caption one video or many.

        Args:
            inputs: A path, URL, bytes, file object, frames, image or `datasets` video value; or a list, generator
                or dataset of them.
            style: "detailed", the default, is a full sentence about who does what and where. "concise" is the
                short sentence that most people would agree on.
            num_frames: How many frames to look at: 4 by default, and 6 for each event.
            prompt: What to ask a video LLM, in place of the style.
            return_timestamps: Add "chunks", the timed events. The text is then a paragraph about them.
            event_method: "parallel", the default, finds the events and then captions them. "sequence" has the
                decoder write each event's times and words in turn.
            min_event_duration: Events shorter than this many seconds join a neighbour. The default is 2.
            max_events: Neighbours are joined until there are no more events than this.
            use_speech: Transcribe what is said with Whisper, and caption with its help.
            subtitles: The path of an SRT or VTT file with what is said in the one video.
            subtitles_beside: Take what is said from the subtitle file beside each video, if it has one.
            steer: False removes the cost for naming things that are not seen.
            return_boxes: Add "regions": where and when each named thing is seen.
            return_contact_sheet: Add "contact_sheet": a picture of the frames and the boxes.
            return_triplet: Add "triplet": the subject, verb and object.
            triplet: What to write about, such as "man, ride, horse", or "auto" for the model's own choice.
            return_duration: Add "duration": the video's length in seconds.
            return_errors: Give `[{"error": message}]` for a video that cannot be read, and go on with the rest.
            batch_size: How many videos go through the model together.
            num_workers: How many threads read the next videos of a list meanwhile. 0 reads each in its turn.
            kwargs: Options of transformers' `generate`, such as `num_beams` and `num_return_sequences`.

        Returns:
            For one video, a list of `{"generated_text", "score"}`. For a list of videos, a list of those lists;
            for any other collection, or for `iter(a_list)`, an iterator over them.

        Raises:
            VideoError: If a video cannot be read, unless `return_errors` is set.
        """
        is_single = is_single_video(inputs)
        inputs = [inputs] if is_single else inputs
        # Only a list is read ahead, because a generator may close or reuse its file before it gives the next.
        if not (isinstance(inputs, list | tuple | LIST_ITERATOR) and length_hint(inputs) > 1):
            check_count("num_workers", kwargs.get("num_workers") or 0, least=0)
            kwargs["num_workers"] = 0
        if not isinstance(inputs, list | tuple):
            return iter(super().__call__((video for video in _without_decoding(inputs)), **kwargs))
        results = super().__call__(list(inputs), **kwargs) if inputs else []
        return results[0] if is_single else results

    def _sanitize_parameters(
        self, generate_kwargs: Any = None, **options: Any
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        """Options are checked together, in `get_iterator`, once a call's have joined the pipeline's own."""
        return {}, {**(generate_kwargs or {}), **options}, {}

    def get_iterator(
        self, inputs: Iterable[Any], num_workers: int, batch_size: int, *parameters: Any
    ) -> Iterator[Any]:
        """Run the hooks on whole batches: the stock collator cannot pad frames or keep several captions together."""
        check_count("batch_size", batch_size)
        check_count("num_workers", num_workers, least=0)
        request = Request.from_options(parameters[1])
        self.backend.check(request)
        videos: Iterator[Any] = map(_video_of, inputs)
        if request.subtitles is not None:
            videos = _at_most_one(videos)
        if request.return_timestamps:  # each video stays open until it is captioned
            batch_size, num_workers = 1, 0
        if request.use_speech:  # Whisper would compete for the cores
            num_workers = 0
        prepared = read_ahead(
            partial(self.preprocess, request=request), videos, num_workers, max(num_workers, batch_size)
        )
        batches = map(list, batched(prepared, batch_size, strict=False))
        return (results for batch in batches for results in self.postprocess(self.forward(batch, request=request)))

    def preprocess(self, input_: Any, request: Request) -> ClipInputs | EventInputs | Failure:
        """Read a clip's frames and speech or, for timestamps, open the video and read its speech."""
        if isinstance(input_, SampledVideo):
            if request.uses_speech or request.return_timestamps:
                raise ValueError("Timestamps and speech need the video itself, not frames sampled from it.")
            return ClipInputs(self._backend.sample(input_, request))
        try:
            with ExitStack() as stack:
                video = input_ if isinstance(input_, OpenedVideo) else stack.enter_context(open_video(input_))
                speech = self._read_speech(input_, video, request)
                if request.return_timestamps:
                    return EventInputs(video, speech, stack.pop_all())
                said = " ".join(cue.text for cue in speech if cue.start < video.duration)
                return ClipInputs(self._backend.sample(video, request), said)
        except ValueError as error:
            return _failure(error, request)

    def _forward(self, input_tensors: list[Any], request: Request) -> list[Sequence[Result | Failure]]:
        clips = [inputs for inputs in input_tensors if isinstance(inputs, ClipInputs)]
        captions = iter(self._backend.caption_clips(clips, request) if clips else ())

        def results_of(inputs: ClipInputs | EventInputs | Failure) -> Sequence[Result | Failure]:
            if isinstance(inputs, Failure):
                return [inputs]
            try:
                results = next(captions) if isinstance(inputs, ClipInputs) else self._caption_events(inputs, request)
            except VideoError as error:
                return [_failure(error, request)]
            duration = inputs.video.duration if request.return_duration else None
            return [replace(result, duration=duration) for result in results]

        return list(map(results_of, input_tensors))

    def postprocess(self, model_outputs: list[Sequence[Result | Failure]]) -> list[list[dict[str, Any]]]:
        """Each video's results as plain dicts."""
        return [[result.as_dict() for result in results] for results in model_outputs]

    def _caption_events(self, inputs: EventInputs, request: Request) -> list[Result]:
        with inputs.resources:
            return [self._backend.caption_events(inputs.video, inputs.speech, request)]

    def _read_speech(self, source: Any, video: OpenedVideo, request: Request) -> list[Cue]:
        has_path = isinstance(source, str | os.PathLike)
        subtitles = subtitles_beside(source) if request.subtitles_beside and has_path else request.subtitles
        if subtitles is not None:
            return read_subtitles(subtitles)
        with named_errors(video.name):
            return self.transcriber.transcribe(video.file) if request.use_speech else []

    def save_pretrained(self, save_directory: str | os.PathLike, **kwargs: Any) -> None:
        """Save the model and its processor. `merged=True` makes a folder that works offline."""
        self.model.save_pretrained(save_directory, **kwargs)
        upload = {key: kwargs[key] for key in UPLOAD_OPTIONS if key in kwargs}
        self.processor.save_pretrained(save_directory, **upload)
        save_remote_code(self, save_directory)


def _failure(error: ValueError, request: Request) -> Failure:
    """The error as a result, without its traceback, which holds decoded frames. Raises it unless it was asked for."""
    if not request.return_errors:
        raise error
    return Failure(str(error))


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
        Path(folder, LEXICON_NAME).write_bytes(lexicon_path(pipeline.model).read_bytes())
