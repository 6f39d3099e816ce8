"""Speech recognition: Silero VAD finds the voice, and Whisper writes it down."""

import zlib
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from itertools import groupby
from typing import IO, Any

import numpy as np
import torch
from transformers import (
    GenerationMixin,
    WhisperForConditionalGeneration,
    WhisperProcessor,
    WhisperTimeStampLogitsProcessor,
)

from .model.backbones import fetch_with_tokenizer, load_pretrained
from .model.hub_options import HubOptions
from .model.voice_detector import voiced_spans
from .progress import progress_bar
from .reader.sound import SAMPLE_RATE, SoundTrack
from .text.cues import Cue
from .text.subtitles import one_line, spoken_text

DEFAULT_SPEECH_MODEL = "openai/whisper-base"
# What Whisper needs beside its weights and vocabulary.
WHISPER_FILES = ["generation_config.json", "*processor_config.json", "added_tokens.json", "special_tokens_map.json"]

_WINDOW_SECONDS = 30.0
_TIME_TOKEN_SECONDS = 0.02
_MAX_TOKENS = 224
# How far Whisper's times may be out. It is also the least that a window moves on.
_MARGIN_SECONDS = 1.0
# Signs of invented text: Whisper doubts its words, or repeats itself.
_MIN_LOG_PROBABILITY = -1.5
_MAX_COMPRESSION_RATIO = 2.4


class Transcriber:
    """A recogniser that writes any language's speech down in English. Whisper loads when the first voice is heard.

    Args:
        name: The Hub id or folder of a Whisper model.
        device: Where Whisper runs.
        hub_options: Such as `cache_dir`, `token` and `local_files_only`.
    """

    def __init__(
        self, name: str = DEFAULT_SPEECH_MODEL, device: str | torch.device = "cpu", **hub_options: Any
    ) -> None:
        self.name, self.device, self.hub_options = str(name), device, HubOptions(hub_options)

    def __getstate__(self) -> dict[str, Any]:
        """The settings alone, so a copy loads its own Whisper."""
        return {"name": self.name, "device": self.device, "hub_options": self.hub_options}

    def transcribe(self, file: IO[bytes] | None) -> list[Cue]:
        """The speech in a seekable video file, in order. No file, no sound track, noise or music gives none."""
        if file is None:
            return []
        cues: list[Cue] = []
        with progress_bar("Listening", None, "s") as progress, closing(SoundTrack(file)) as track:
            done = 0.0
            while window := track.next_audible(done, _WINDOW_SECONDS):
                start, samples = window
                heard, seconds = self._listen(samples)
                cues += [Cue(round(start + cue.start, 3), round(start + cue.end, 3), cue.text) for cue in heard]
                progress.update(int(start + seconds) - int(done))
                done = start + seconds
        return cues

    def _listen(self, samples: np.ndarray) -> tuple[list[Cue], float]:
        """The speech in one window, and the second of it at which the next should start."""
        # Whisper alone often takes music for "Thank you for watching".
        voiced = voiced_spans(torch.from_numpy(samples))
        if not voiced:
            return [], _WINDOW_SECONDS - _MARGIN_SECONDS
        first, last = voiced[0][0], voiced[-1][1]
        tokens = self._decode(samples[round(first * SAMPLE_RATE) : round(last * SAMPLE_RATE)])
        phrases = list(self._phrases(tokens, first, last))

        resume = _WINDOW_SECONDS
        if phrases and phrases[-1].end < last - _MARGIN_SECONDS:  # Whisper leaves out a phrase that it finds cut off.
            resume = max(phrases[-1].end, _MARGIN_SECONDS)
        elif phrases and last > _WINDOW_SECONDS - _MARGIN_SECONDS and phrases[-1].start >= _MARGIN_SECONDS:
            resume = phrases.pop().start
        cues = []
        for phrase in phrases:
            spans = [(start, end) for start, end in voiced if start < phrase.end and phrase.start < end]
            if phrase.text and spans:
                cues.append(Cue(max(phrase.start, spans[0][0]), min(phrase.end, spans[-1][1]), phrase.text))
        return cues, resume

    @torch.inference_mode()
    def _decode(self, samples: np.ndarray) -> list[tuple[int, float]]:
        """Whisper's tokens, each with its log probability."""
        model, processor = self._whisper
        config = model.generation_config
        features = processor.feature_extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        encoded = model.get_encoder()(features.input_features.to(self.device))
        prompt = [config.decoder_start_token_id]
        if config.is_multilingual:
            language = int(model.detect_language(encoder_outputs=encoded))
            task = "transcribe" if language == config.lang_to_id["<|en|>"] else "translate"
            prompt += [language, config.task_to_id[task]]
        # Whisper's own `generate` moves its window by itself, so it wants the whole recording in memory.
        output = GenerationMixin.generate(
            model,
            encoder_outputs=encoded,
            decoder_input_ids=torch.tensor([prompt], device=self.device),
            logits_processor=[WhisperTimeStampLogitsProcessor(config, begin_index=len(prompt))],
            max_length=_MAX_TOKENS,
            return_dict_in_generate=True,
            output_scores=True,
        )
        return [
            (token, float(scores[0].log_softmax(-1)[token]))
            for token, scores in zip(output.sequences[0, len(prompt) :].tolist(), output.scores, strict=True)
            if token != config.eos_token_id
        ]

    def _phrases(self, tokens: list[tuple[int, float]], first: float, last: float) -> Iterator[Cue]:
        """Each run of words between time tokens. One that is not to be believed has no text."""
        model, processor = self._whisper
        time_zero = model.generation_config.no_timestamps_token_id + 1
        runs = [list(run) for _, run in groupby(tokens, key=lambda token: token[0] >= time_zero)]
        for index in range(1, len(runs), 2):  # times, words, times, words, ...
            start, end = first + (runs[index - 1][-1][0] - time_zero) * _TIME_TOKEN_SECONDS, last
            if index + 1 < len(runs):
                end = min(first + (runs[index + 1][0][0] - time_zero) * _TIME_TOKEN_SECONDS, last)
            words, log_probabilities = zip(*runs[index], strict=True)
            text = processor.decode(list(words), skip_special_tokens=True, clean_up_tokenization_spaces=False)
            is_repetitive = len(text.encode()) > _MAX_COMPRESSION_RATIO * len(zlib.compress(text.encode()))
            is_believed = np.mean(log_probabilities) >= _MIN_LOG_PROBABILITY and not is_repetitive
            if start < end:
                yield Cue(start, end, one_line(spoken_text(text)) if is_believed else "")

    @cached_property
    def _whisper(self) -> tuple[Any, Any]:
        folder = fetch_with_tokenizer(self.name, None, WHISPER_FILES, **self.hub_options)
        model = load_pretrained(WhisperForConditionalGeneration, folder, dtype=torch.float32)
        return model.to(self.device), WhisperProcessor.from_pretrained(folder)
