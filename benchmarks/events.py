"""How well events are found and told: on clips joined end to end, and on real videos with timed annotations.

python benchmarks/events.py --clips VIDEOFOLDER --timed ANNOTATIONS.json
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from statistics import mean
from typing import Any

import av
import numpy as np
from transformers import pipeline

from video_captioning.annotations.captions import find_metadata, read_captions
from video_captioning.annotations.files import find_video_files
from video_captioning.annotations.timed import read_timed_annotations
from video_captioning.backends.request import EVENT_METHODS
from video_captioning.metrics import cider
from video_captioning.metrics.bootstrap import ClipStatistics
from video_captioning.metrics.dense_scoring import Description, measure_events
from video_captioning.metrics.event_matching import temporal_iou
from video_captioning.metrics.submissions import parse_events
from video_captioning.reader import OpenedVideo, open_video
from video_captioning.reader.pictures import to_frame
from video_captioning.text.cues import Cue

FPS, SIZE = 3, (298, 224)
CLIPS_PER_VIDEO, CLIP_SECONDS = (3, 8), (4, 20)
CROSS_FADE_RATE, CROSS_FADE_FRAMES = 1 / 3, FPS


@dataclass(frozen=True)
class Excerpt:
    frames: np.ndarray
    captions: list[str]


def draw_excerpts(folder: Path, limit: int, rng: np.random.Generator) -> Iterator[list[Excerpt]]:
    """For each video to make, the middle parts of some clips. No clip is used twice."""
    metadata = find_metadata(folder)
    captions = read_captions(metadata)
    names = rng.permutation(list(captions)).tolist()[:limit]
    while len(names) >= CLIPS_PER_VIDEO[0]:
        excerpts, count = [], rng.integers(*CLIPS_PER_VIDEO, endpoint=True)
        for name in names[:count]:
            with open_video(metadata.parent / name) as clip:
                seconds = min(rng.uniform(*CLIP_SECONDS), clip.duration)
                times = (clip.duration - seconds) / 2 + np.arange(0, seconds, 1 / FPS)
                excerpts.append(Excerpt(clip.frames_at(times, SIZE).frames, captions[name]))
        names = names[count:]
        yield excerpts


def join(excerpts: Sequence[Excerpt], rng: np.random.Generator) -> tuple[bytes, list[Cue]]:
    """An H.264 file of the excerpts, and its true events. A cross-fade's middle is the boundary."""
    frames, edges = list(excerpts[0].frames), [0.0]
    for excerpt in excerpts[1:]:
        overlap = CROSS_FADE_FRAMES if rng.random() < CROSS_FADE_RATE else 0
        edges.append((len(frames) - overlap / 2) / FPS)
        for index in range(overlap):
            weight = (index + 1) / (overlap + 1)
            faded = (1 - weight) * frames[index - overlap] + weight * excerpt.frames[index]
            frames[index - overlap] = faded.astype(np.uint8)
        frames.extend(excerpt.frames[overlap:])
    file = BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "18", "preset": "veryfast", "threads": "1"})
        stream.codec_context.width, stream.codec_context.height = SIZE
        for frame in (*map(to_frame, frames), None):
            container.mux(stream.encode(frame))
    spans = pairwise([*edges, len(frames) / FPS])
    return file.getvalue(), [Cue(*span, excerpt.captions[0]) for span, excerpt in zip(spans, excerpts, strict=True)]


def find_events(captioner: Any, video: OpenedVideo, method: str) -> list[Cue]:
    return parse_events(captioner(video, return_timestamps=True, event_method=method)[0]["chunks"])


def equal_parts(duration: float, count: int) -> list[tuple[float, float]]:
    return list(pairwise(np.linspace(0, duration, count + 1).tolist()))


def score(
    systems: Mapping[str, list[list[Cue]]], truth: list[list[Cue]], metrics: list[str]
) -> dict[str, dict[str, ClipStatistics]]:
    descriptions = [list(map(Description, videos)) for videos in systems.values()]
    return dict(zip(systems, measure_events(descriptions, [[cues] for cues in truth], metrics), strict=True))


def joined_table(captioner: Any, folder: Path, limit: int, methods: Sequence[str]) -> list[list[str]]:
    """A clip's caption is that of the event which overlaps it most."""
    rng = np.random.default_rng(0)
    found: dict[str, list[list[Cue]]] = {method: [] for method in methods}
    told: dict[str, list[str]] = {method: [] for method in methods}
    truth, alone, references = [], [], []
    for excerpts in draw_excerpts(folder, limit, rng):
        content, cues = join(excerpts, rng)
        truth.append(cues)
        references += [excerpt.captions for excerpt in excerpts]
        alone += [results[0]["generated_text"] for results in captioner([excerpt.frames for excerpt in excerpts])]
        with open_video(content) as video:
            for method in methods:
                found[method].append(events := find_events(captioner, video, method))
                overlaps = temporal_iou(*([(cue.start, cue.end) for cue in side] for side in (cues, events)))
                told[method] += [events[index].text for index in overlaps.argmax(axis=1)]
    for count in (1, round(mean(map(len, truth)))):
        found[_parts_name(count)] = [[Cue(*span, "") for span in equal_parts(cues[-1].end, count)] for cues in truth]

    baseline = cider.measure(alone, references)
    rows = [[f"{len(truth)} videos of {len(alone)} clips", "Events", "F1", "CIDEr-D", "Against the clips alone"]]
    for name, figures in score(found, truth, ["events"]).items():
        captions = ["", ""]
        if name in told:
            measured = cider.measure(told[name], references)
            captions = [f"{measured.value:.1f}", f"{measured.difference_from(baseline):+.1f}"]
        rows.append([name, str(sum(map(len, found[name]))), f"{figures['f1'].estimate():.1f}", *captions])
    return [*rows, ["the clips alone", "", "", f"{baseline.value:.1f}", ""]]


def timed_table(captioner: Any, annotations: Path, limit: int, methods: Sequence[str]) -> list[list[str]]:
    """There are as many equal parts as the videos have annotated events, on average."""
    timelines = dict(list(read_timed_annotations(annotations).items())[:limit])
    truth = [timeline.events for timeline in timelines.values()]
    counts = sorted({1, round(mean(len({(cue.start, cue.end) for cue in cues}) for cues in truth))})
    found: dict[str, list[list[Cue]]] = {name: [] for name in (*methods, *map(_parts_name, counts))}
    files, processor = find_video_files(annotations.parent, timelines), captioner.processor
    for video_id in timelines:
        with open_video(files[video_id]) as video:
            for method in methods:
                found[method].append(find_events(captioner, video, method))
            for count in counts:
                spans, size = equal_parts(video.duration, count), (processor.image_size,) * 2
                parts = captioner([video.sample(processor.num_frames, size, *span) for span in spans])
                texts = [results[0]["generated_text"] for results in parts]
                found[_parts_name(count)].append([Cue(*span, text) for span, text in zip(spans, texts, strict=True)])

    rows = [[f"{len(truth)} real videos", "Events", "F1", "SODA_c"]]
    for name, figures in score(found, truth, ["events", "soda_c"]).items():
        cells = (f"{figures[figure].estimate():.1f}" for figure in ("f1", "soda_c"))
        rows.append([name, str(sum(map(len, found[name]))), *cells])
    return rows


def _parts_name(count: int) -> str:
    return "one event" if count == 1 else f"{count} equal parts"


def print_table(rows: list[list[str]]) -> None:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    print("".join(f"| {' | '.join(line)} |\n" for line in lines), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clips", type=Path, help="a videofolder of captioned clips to join")
    parser.add_argument("--timed", type=Path, help="annotations, with the videos beside them; needs Java")
    parser.add_argument("--limit", type=int, default=100, help="the most clips, and timed videos (default: 100)")
    parser.add_argument("--methods", nargs="+", choices=EVENT_METHODS, default=EVENT_METHODS)
    parser.add_argument("--model", help="default: the bundled model")
    parser.add_argument("--style", help="default: the pipeline's")
    args = parser.parse_args()
    if not (args.clips or args.timed) or (args.clips and args.limit < CLIPS_PER_VIDEO[0]):
        parser.error(f"give --timed, or --clips with a --limit of at least {CLIPS_PER_VIDEO[0]}")
    captioner = pipeline("video-captioning", model=args.model, style=args.style)
    captioner.backend.scan = lru_cache(maxsize=1)(captioner.backend.scan)  # both methods watch the same way
    if args.clips:
        print_table(joined_table(captioner, args.clips, args.limit, args.methods))
    if args.timed:
        print_table(timed_table(captioner, args.timed, args.limit, args.methods))


if __name__ == "__main__":
    main()
