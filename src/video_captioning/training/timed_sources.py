"""Reads long videos for training: timed annotations, and narrated videos with no labels."""

import json
import math
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np

from ..annotations.files import find_video_files
from ..annotations.splits import ids_in_split
from ..annotations.timed import TimedAnnotation, read_timed_annotations
from ..reader import VideoError, open_video
from ..reader.companions import subtitles_beside
from ..reader.folders import find_videos
from ..speech import Transcriber
from ..text.cues import Cue
from ..text.subtitles import read_subtitles
from ..text.words import is_coarse
from .cache import digest
from .crowd_text import repair
from .embedding import Embedder
from .groups import Group, kept_indices, report_unreadable
from .recipe import Source


def timed_groups(path: Path, source: Source, data_dir: Path, embedder: Embedder, max_frames: int) -> list[Group]:
    """Read an ActivityNet Captions, YouCook2 or ViTT file, with its videos if the source names their folder."""
    annotations = read_timed_annotations(path)
    splits = {name: annotation.subset for name, annotation in annotations.items()}
    if any(splits.values()):  # a video that no list names is held out of nothing
        splits = {name: split or "train" for name, split in splits.items()}
    names = ids_in_split(path, splits, source.split, lenient=True)
    chosen = {names[index]: annotations[names[index]] for index in kept_indices(len(names), source.fraction)}
    if source.crowd_text:
        chosen = {
            name: replace(annotation, events=[cue for cue in annotation.events if not is_coarse(cue.text)])
            for name, annotation in chosen.items()
        }
    chosen = {name: annotation for name, annotation in chosen.items() if annotation.events}
    if source.videos:
        folder = data_dir / Path(source.videos).expanduser()
        files = find_video_files(folder, chosen)
        report_unreadable(
            source.path, [f"{name}: not in {folder}" for name in chosen if name not in files], len(chosen)
        )
        return _video_groups({files[name]: chosen[name] for name in chosen}, source, embedder, max_frames)
    if source.narrated:
        raise ValueError(f"{path}: `narrated` needs the folder of the videos, as `videos`.")
    # A sentence that stood in for the frames would leave nothing to learn from the speech.
    silent = [cue.text for annotation in chosen.values() if not annotation.speech for cue in annotation.events]
    keys = dict(zip(silent, embedder.embed_sentences(silent), strict=True))
    return [
        replace(
            _group(annotation, source),
            sentence_keys=[keys[cue.text] for cue in annotation.events if not annotation.speech],
        )
        for annotation in chosen.values()
    ]


def narrated_groups(folder: Path, source: Source, embedder: Embedder, max_frames: int) -> list[Group]:
    """Read a folder of videos whose only labels are what is said in them."""
    if not folder.is_dir():
        raise ValueError(f"{folder}: a narrated source is a folder of videos or a file of timed events.")
    files = [Path(file) for file in find_videos(folder)]
    unlabelled = {files[index]: TimedAnnotation(0.0, []) for index in kept_indices(len(files), source.fraction)}
    return _video_groups(unlabelled, source, embedder, max_frames)


def _group(annotation: TimedAnnotation, source: Source, video_key: bytes | None = None) -> Group:
    texts = [cue.text for cue in annotation.events or annotation.speech]
    return Group([repair(text) for text in texts] if source.crowd_text else texts, video_key, timeline=annotation)


def _video_groups(
    annotations: dict[Path, TimedAnnotation], source: Source, embedder: Embedder, max_frames: int
) -> list[Group]:
    files, durations, problems = list(annotations), {}, []
    for file in files:
        try:
            with open_video(file) as opened:
                durations[file] = opened.duration
        except VideoError as error:
            problems.append(str(error))
    report_unreadable(source.path, problems, len(files))

    groups, transcriber = {}, Transcriber(device=embedder.state.device)
    for index in embedder.shared_progress(len(files), f"Encoding {source.path}"):
        file, annotation = files[index], annotations[files[index]]
        speech = annotation.speech or (_speech(file, embedder, transcriber) if source.narrated else [])
        events, speech = ([cue for cue in cues if cue.start < durations[file]] for cues in (annotation.events, speech))
        if events or (speech and not annotation.events):
            key = embedder.embed_video(file, max(min(max_frames, math.ceil(durations[file])), 1))
            groups[index] = _group(TimedAnnotation(durations[file], events, speech), source, key)
    return [groups[index] for index in sorted(groups)]


def _speech(file: Path, embedder: Embedder, transcriber: Transcriber) -> list[Cue]:
    if subtitles := subtitles_beside(file):
        return read_subtitles(subtitles)
    key = digest("speech", embedder.video_key(file))
    if key not in embedder.cache:
        with open_video(file) as opened:
            cues = transcriber.transcribe(opened.file)
        text = json.dumps([astuple(cue) for cue in cues]).encode()
        embedder.cache.update([(key, {"json": np.frombuffer(text, np.uint8)})])
    return [Cue(*fields) for fields in json.loads(embedder.cache[key]["json"].tobytes())]
