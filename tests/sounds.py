"""Generate speech, music and noise for tests, as float samples at SOUND_RATE."""

import io
import shutil
import subprocess
import wave

import numpy as np
import pytest
from media import SOUND_RATE

needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")


def speak(text, voice="en-us"):
    spoken = subprocess.run(["espeak-ng", "--stdout", "-s", "150", "-v", voice, text], capture_output=True, check=True)
    with wave.open(io.BytesIO(spoken.stdout)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        positions = np.arange(0, len(samples) - 1, file.getframerate() / SOUND_RATE)
    return np.interp(positions, np.arange(len(samples)), samples)


def silence(seconds):
    return np.zeros(round(seconds * SOUND_RATE))


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.05, len(silence(seconds)))


def tone(seconds, hertz=440):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(len(silence(seconds))) / SOUND_RATE)


def music(seconds, seed=0):
    """Plucked chords, a melody and a drum, with a key, tempo and timbre that depend on the seed."""
    random = np.random.default_rng(seed)
    beat, key, overtones = random.uniform(0.2, 0.6), random.uniform(110, 260), random.integers(1, 8)
    time = np.arange(len(silence(beat))) / SOUND_RATE
    beats = []
    for index in range(int(seconds / beat) + 1):
        root = (0, 5, 7, 0)[index // 4 % 4]
        notes = key * 2 ** (np.array([root, root + 4, root + 7, 12 + random.choice([0, 2, 4, 7, 9])]) / 12)
        chord = sum(np.sin(2 * np.pi * note * n * time) / n for note in notes for n in range(1, overtones + 1))
        drum = random.normal(0, index % 2, len(time)) * np.exp(-40 * time)
        beats.append(0.08 * (chord * np.exp(-4 * time) + drum))
    return np.concatenate(beats)[: len(silence(seconds))]
