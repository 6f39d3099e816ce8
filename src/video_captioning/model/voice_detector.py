"""Silero VAD as a plain torch module. Its own package loads it as TorchScript, which torch has dropped."""

from functools import cache
from importlib.resources import files
from threading import Lock
from types import ModuleType

import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn.functional import pad

from ..reader.sound import SAMPLE_RATE
from ..text.cues import Span

# In samples at 16 kHz. Each step also hears the end of the one before it.
STEP, CONTEXT = 512, 64
VOICE_PADDING_MS = 150
_importing = Lock()


class VoiceDetector(nn.Module):
    """The network of silero-vad's `tinygrad_model.py`, run over all the steps of a recording at once."""

    def __init__(self) -> None:
        super().__init__()
        self.stft_conv = nn.Conv1d(1, 258, kernel_size=256, stride=128, bias=False)
        self.conv1 = nn.Conv1d(129, 128, kernel_size=3, padding=1)
        self.conv2 = nn.Conv1d(128, 64, kernel_size=3, stride=2, padding=1)
        self.conv3 = nn.Conv1d(64, 64, kernel_size=3, stride=2, padding=1)
        self.conv4 = nn.Conv1d(64, 128, kernel_size=3, padding=1)
        self.lstm = nn.LSTM(128, 128)
        self.final_conv = nn.Conv1d(128, 1, kernel_size=1)

    def forward(self, samples: Tensor) -> Tensor:
        """The probability of a voice in each step of one channel of sound."""
        steps = pad(samples, (CONTEXT, -len(samples) % STEP)).unfold(0, CONTEXT + STEP, STEP)
        real, imaginary = self.stft_conv(pad(steps[:, None], (0, CONTEXT), "reflect")).chunk(2, dim=1)
        hidden_states = real.hypot(imaginary)  # (steps, 129, 4)
        for conv in (self.conv1, self.conv2, self.conv3, self.conv4):
            hidden_states = conv(hidden_states).relu()
        hidden_states, _ = self.lstm(hidden_states.squeeze(-1))  # (steps, 128)
        return self.final_conv(hidden_states.relu().unsqueeze(-1)).sigmoid().flatten()


@torch.inference_mode()
def voiced_spans(samples: Tensor) -> list[Span]:
    """The spans of a recording in which a voice is heard."""
    if not len(samples):
        return []
    spans = _import_silero().get_speech_timestamps_from_probs(
        load_voice_detector()(samples).tolist(), speech_pad_ms=VOICE_PADDING_MS, audio_length_samples=len(samples)
    )
    return [(span["start"] / SAMPLE_RATE, span["end"] / SAMPLE_RATE) for span in spans]


@cache
def load_voice_detector() -> VoiceDetector:
    """The detector with the weights that silero-vad ships. It keeps no state, so threads can share it."""
    weights = load((files(_import_silero()) / "data" / "silero_vad_16k.safetensors").read_bytes())
    for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
        weights[f"lstm.{name}_l0"] = weights.pop(f"lstm_cell.{name}")
    with torch.device("meta"):  # Initial weights would use up the caller's seeded random numbers.
        detector = VoiceDetector()
    detector.load_state_dict(weights, assign=True)
    return detector.eval().requires_grad_(False)


@cache
def _import_silero() -> ModuleType:
    with _importing:
        threads = torch.get_num_threads()
        try:
            import silero_vad
        except ImportError as error:  # as the Hub's remote code
            raise ImportError('Speech needs Silero VAD: run pip install "silero-vad>=6.3"') from error
        torch.set_num_threads(threads)  # Importing it sets them to 1 for the whole process.
    return silero_vad
