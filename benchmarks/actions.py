"""Whether the action can be read from a caption, and whether sitting down is told from standing up."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from transformers import pipeline

from video_captioning.bundled import BUNDLED_NAME, locate_model
from video_captioning.metrics.identification import embed

# What a caption must say for each label whose clip means the other when it is played backwards.
DIRECTIONS = {"sit": "sitting down", "stand": "standing up"}


def share_read(captions: list[str], labels: list[str]) -> float:
    """How often a caption is nearest to "a person LABEL" for its own label, among those of the set."""
    names = sorted(set(labels))
    nearest = (embed(captions) @ embed([f"a person {name}" for name in names]).T).argmax(dim=1).tolist()
    return fmean(names[index] == label for index, label in zip(nearest, labels, strict=True))


def says_only(caption: str, phrase: str) -> bool:
    return [each for each in DIRECTIONS.values() if each in caption] == [phrase]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="videofolders whose metadata.jsonl has a label column")
    parser.add_argument("--model", default=BUNDLED_NAME)
    args = parser.parse_args()
    captioner, directions = pipeline("video-captioning", model=locate_model(args.model), batch_size=8), []
    print("| Folder | Clips | Actions | Action read |\n| --- | --- | --- | --- |")
    for folder in args.folders:
        rows = list(map(json.loads, (folder / "metadata.jsonl").read_text("utf-8").splitlines()))
        videos, labels = (
            [captioner.processor.read(folder / row["file_name"]) for row in rows],
            [row["label"] for row in rows],
        )
        captions = [best["generated_text"] for best, *_ in captioner(videos)]
        print(f"| {folder} | {len(rows)} | {len(set(labels))} | {share_read(captions, labels):.0%} |")
        for video, label, caption in zip(videos, labels, captions, strict=True):
            if label in DIRECTIONS:
                (opposite,) = DIRECTIONS.keys() - {label}
                backwards = captioner(replace(video, frames=video.frames[::-1].copy()))[0]["generated_text"]
                directions += [says_only(caption, DIRECTIONS[label]), says_only(backwards, DIRECTIONS[opposite])]
    if directions:
        print(f"\nSitting down or standing up, forwards and backwards: {sum(directions)} of {len(directions)} right")


if __name__ == "__main__":
    main()
