"""METEOR 1.5 and SPICE, from the authors' Java programs that ship in pycocoevalcap.

The programs are run directly, because pycocoevalcap's wrappers hide METEOR's per-clip counts, which intervals need,
and download SPICE's models unasked.
"""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..extras import missing_extra
from .bootstrap import ClipStatistics
from .tokenization import tokenize

# Each metric's program, then the other files it needs.
FILES = {
    "meteor": ("meteor/meteor-1.5.jar",),
    "spice": (
        "spice/spice-1.0.jar",
        "spice/lib/stanford-corenlp-3.6.0.jar",
        "spice/lib/stanford-corenlp-3.6.0-models.jar",
    ),
}
# METEOR 1.5's parameters for English. The matchers are exact, stem, synonym and paraphrase.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_MATCHER_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])

# A caption, and the references that it is scored against.
type Pair = tuple[str, tuple[str, ...]]
type Alignments = Mapping[Pair, np.ndarray]


def find_program(program: str, needed_by: str | None = None) -> Path:
    """Return the program's jar, or raise an `ImportError` that says what to install."""
    metric = needed_by or program
    package = find_spec("pycocoevalcap")
    if package is None or not package.submodule_search_locations:
        raise missing_extra(metric, "meteor")
    files = [Path(package.submodule_search_locations[0], name) for name in FILES[program]]
    if missing := [file for file in files if not file.exists()]:
        raise ImportError(f"{metric} needs {' and '.join(file.name for file in missing)} in {missing[0].parent}.")
    if shutil.which("java") is None:
        raise ImportError(f"{metric} needs Java: put a java program on the PATH.")
    return files[0]


def meteor(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> ClipStatistics:
    pairs = list(zip(predictions, map(tuple, references), strict=True))
    return pooled_meteor(pairs, align(pairs))


def pooled_meteor(pairs: Sequence[Pair], alignments: Alignments) -> ClipStatistics:
    return ClipStatistics([alignments[pair] for pair in pairs], meteor_from_counts)


def align(pairs: Iterable[Pair]) -> Alignments:
    """METEOR's counts for each pair. The program takes many seconds to start, so give it all pairs at once."""
    distinct = list(dict.fromkeys(pairs))
    if not distinct:
        return {}
    requests = "".join(
        " ||| ".join(["SCORE", *map(_tokenized, captions), _tokenized(prediction)]) + "\n"
        for prediction, captions in distinct
    )
    # METEOR would look for its paraphrases by its own URL, in which a space in the path is "%20".
    options = ["-stdio", "-l", "en", "-norm", "-a", "data/paraphrase-en.gz"]
    output = _run("meteor", "-Xmx2G", ["-", "-", *options], requests)
    counts = np.loadtxt(output.splitlines(), ndmin=2)
    # METEOR charges no fragmentation for a sentence that matches whole, in one chunk.
    matches_whole = (counts[:, -2:] == counts[:, :2]).all(axis=1) & (counts[:, -3] == 1)
    counts[matches_whole, -3] = 0
    return dict(zip(distinct, counts, strict=True))


def spice(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> ClipStatistics:
    clips = [
        {"image_id": index, "test": _tokenized(prediction), "refs": list(map(_tokenized, captions))}
        for index, (prediction, captions) in enumerate(zip(predictions, references, strict=True))
    ]
    with tempfile.TemporaryDirectory() as folder:
        request, response = Path(folder, "request.json"), Path(folder, "response.json")
        request.write_text(json.dumps(clips), encoding="utf-8")
        _run("spice", "-Xmx8G", [str(request), "-cache", folder, "-out", str(response), "-silent"])
        results = json.loads(response.read_text(encoding="utf-8"))
    scores = {int(result["image_id"]): result["scores"]["All"]["f"] for result in results}
    return ClipStatistics([100 * scores[index] for index in range(len(clips))])


def meteor_from_counts(counts: np.ndarray) -> float:
    """Pool the program's alignment counts as it does. Counts come in (prediction, reference) pairs."""
    lengths, function_words, chunks, matched_words = counts[:2], counts[2:4], counts[-3], counts[-2:]
    if not matched_words.all():
        return 0.0
    content_matches, function_matches = (_MATCHER_WEIGHTS @ counts[4:-3].reshape(-1, 4)).reshape(2, 2)
    weighted_matches = _DELTA * content_matches + (1 - _DELTA) * function_matches
    weighted_lengths = _DELTA * (lengths - function_words) + (1 - _DELTA) * function_words
    precision, recall = weighted_matches / weighted_lengths
    f_mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
    return float(100 * f_mean * (1 - _GAMMA * (chunks / matched_words.mean()) ** _BETA))


def _tokenized(caption: str) -> str:
    return " ".join(tokenize(caption))


def _run(metric: str, heap_option: str, arguments: list[str], standard_input: str = "") -> str:
    program = find_program(metric)
    command = ["java", heap_option, "-Dfile.encoding=UTF-8", "-jar", program.name, *arguments]
    process = subprocess.run(
        command, input=standard_input, cwd=program.parent, capture_output=True, encoding="utf-8", errors="replace"
    )
    if process.returncode:
        # Stack frames are indented; the cause is the last line that is not.
        causes = [line for line in (process.stdout + process.stderr).splitlines() if line[:1].strip()]
        raise OSError(f"{program.name} failed with status {process.returncode}: {''.join(causes[-1:])}")
    return process.stdout
