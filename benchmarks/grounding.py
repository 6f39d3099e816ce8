"""How well boxes fit the objects that people boxed, how often captions invent objects, and what boxes cost."""

import argparse
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from transformers import pipeline

from video_captioning.bundled import BUNDLED_NAME, locate_model
from video_captioning.grounding.boxes import GroundedPhrase, Grounder
from video_captioning.metrics import chair
from video_captioning.metrics.bootstrap import ClipStatistics
from video_captioning.text.phrases import Phrase, find_phrases

SECTIONS = ("boxes", "chair", "time")
TUNING_STEP = 3  # Settings were chosen on every third image, from the first.
LARGE_SHARE = 0.02

type Row = dict[str, Any]


class Mention(NamedTuple):
    """A phrase that names an object which people boxed."""

    is_large: bool
    boxed: bool = False
    centred: bool = False
    overlaps: bool = False


def judge(phrase: Phrase, region: GroundedPhrase | None, boxes: np.ndarray, picture_area: int) -> Mention:
    """Any object with the label will do. A plural may also overlap the box around them all."""
    is_large = area(boxes).max() > LARGE_SHARE * picture_area
    if region is None:
        return Mention(is_large)
    box = np.array(list(vars(region.box).values()))
    centre = (box[:2] + box[2:]) / 2
    centred = ((boxes[:, :2] <= centre) & (centre <= boxes[:, 2:])).all(axis=1).any()
    if phrase.words[-1] != phrase.lemma or phrase.lemma == "people":
        boxes = np.vstack([boxes, [*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)]])
    shared = area(np.hstack([np.maximum(boxes[:, :2], box[:2]), np.minimum(boxes[:, 2:], box[2:])]))
    return Mention(is_large, True, centred, (shared / (area(boxes) + area(box) - shared)).max() >= 0.5)


def area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(axis=-1)


class Picture:
    """An image that is encoded once, to ground any caption in."""

    def __init__(self, row: Row, captioner: Any, ground: Grounder) -> None:
        self.row, self.ground = row, ground
        self.video = captioner.processor.read(row["path"])
        self.encoded = ground.model.encode(captioner.processor.to_pixels(self.video.frames))

    def named(self, captions: Sequence[str]) -> Iterator[tuple[str, Phrase, GroundedPhrase | None]]:
        """Each phrase that ends in a name of a COCO label, with that label and its region."""
        for caption in captions:
            regions = {found.phrase: found.grounded for found in self.ground(caption, self.video, self.encoded)}
            for phrase in find_phrases(caption, self.ground.vocabulary):
                labels = chair.named_objects(phrase.text)
                if labels and labels != chair.named_objects(" ".join(phrase.words[:-1])):
                    yield labels[-1], phrase, regions.get(phrase)

    def mentions(self, captions: Sequence[str]) -> list[Mention]:
        mentions = []
        for label, phrase, region in self.named(captions):
            if boxes := [thing["bbox_xywh"] for thing in self.row["objects"] if thing["label"] == label]:
                corners = np.array([(x, y, x + width, y + height) for x, y, width, height in boxes])
                mentions.append(judge(phrase, region, corners, self.video.width * self.video.height))
        return mentions

    def false_boxes(self, captions: Sequence[str]) -> list[bool]:
        """For each absent object that the captions name, whether it got a box."""
        present = set(labels_of(self.row)).union(*map(chair.named_objects, self.row["captions"]))
        return [region is not None for label, _, region in self.named(captions) if label not in present]


def labels_of(row: Row) -> list[str]:
    return [thing["label"] for thing in row["objects"]]


def percentage(by_image: Sequence[Sequence[bool]]) -> str:
    """Phrases of one image are alike, so the interval resamples images."""
    counts = [(sum(outcomes), len(outcomes)) for outcomes in by_image]
    return format(ClipStatistics(counts, lambda mean: 100 * mean[0] / max(mean[1], 1e-9)).estimate(), ".1f")


def mention_row(name: str, by_image: Sequence[Sequence[Mention]]) -> str:
    boxed = [[mention for mention in mentions if mention.boxed] for mentions in by_image]
    cells = [
        percentage([[getattr(mention, field) for mention in mentions] for mentions in among])
        for field, among in (("boxed", by_image), ("centred", boxed), ("overlaps", boxed))
    ]
    return f"| {name} | {sum(map(len, by_image))} | {' | '.join(cells)} |"


def captions_of(captioner: Any, rows: Sequence[Row], **options: Any) -> list[str]:
    return [results[0]["generated_text"] for results in captioner([row["path"] for row in rows], **options)]


def report_boxes(captioner: Any, rows: Sequence[Row]) -> None:
    ground = Grounder(captioner.backend.model, captioner.processor.tokenizer)
    human, own, absent, invented = [], [], [], []
    for index, (row, caption) in enumerate(zip(rows, captions_of(captioner, rows), strict=True)):
        picture = Picture(row, captioner, ground)
        human.append(picture.mentions(row["captions"]))
        own.append(picture.mentions([caption]))
        absent.append(picture.false_boxes(rows[index - len(rows) // 2]["captions"]))
        invented.append(picture.false_boxes([caption]))
    large = [[mention for mention in mentions if mention.is_large] for mentions in human]
    print(f"| Phrases of | Count | Get a box, % | Centre on the object, % | IoU at least 0.5, % |\n{'| --- ' * 5}|")
    print(mention_row("Human captions", human))
    print(mention_row(f"Human captions, objects over {LARGE_SHARE:.0%} of the image", large))
    print(mention_row("The model's captions", own))
    for name, boxed in (("Another image's captions", absent), ("The model's captions", invented)):
        print(f"| {name}, absent objects | {sum(map(len, boxed))} | {percentage(boxed)} | | |")
    print()


def report_chair(captioner: Any, rows: Sequence[Row]) -> None:
    truths = [row["captions"] for row in rows], [labels_of(row) for row in rows]
    before, after = (chair.measure(captions_of(captioner, rows, steer=steer), *truths) for steer in (False, True))
    print(f"| | Objects named | Invented (CHAIRi), % | Captions with one (CHAIRs), % |\n{'| --- ' * 4}|")
    for name, scores in (("`steer=False`", before), ("`steer=True`", after)):
        cells = " | ".join(f"{score.estimate():.1f}" for score in scores.values())
        print(f"| {name} | {scores['chair_i'].rows[:, 1].sum():.0f} | {cells} |")
    differences = " | ".join(f"{after[name].difference_from(before[name]):.1f}" for name in after)
    print(f"| Difference | | {differences} |\n")


def report_time(captioner: Any, clips: Sequence[Path]) -> None:
    """The settings take turns on each clip, so that a change in the machine's load falls on all alike."""
    seconds = dict.fromkeys(("steer", "return_boxes", "return_contact_sheet"), 0.0)
    captioner(clips[0], return_contact_sheet=True)
    for clip in clips:
        for option in seconds:
            start = time.process_time()
            captioner(clip, **{option: True})
            seconds[option] += time.process_time() - start
    default = seconds.pop("steer")
    print(f"| Option | Added processor time, {len(clips)} clips |\n| --- | --- |")
    print(*(f"| `{option}` | {total / default - 1:.0%} |" for option, total in seconds.items()), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="an imagefolder with captions, and objects: label and bbox_xywh")
    parser.add_argument("--clips", type=Path, help="a folder of MP4 files, of which the first 20 are timed")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--tuning", action="store_true", help="use the images that the report leaves out")
    parser.add_argument("--model", default=BUNDLED_NAME)
    parser.add_argument("--limit", type=int, help="use only the first images and clips")
    args = parser.parse_args()
    lines = (args.images / "metadata.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [json.loads(line) for index, line in enumerate(lines) if (index % TUNING_STEP == 0) == args.tuning]
    rows = [row | {"path": args.images / row["file_name"]} for row in rows[: args.limit]]
    captioner = pipeline("video-captioning", model=locate_model(args.model))
    if "boxes" in args.sections:
        report_boxes(captioner, rows)
    if "chair" in args.sections:
        report_chair(captioner, rows)
    if "time" in args.sections and args.clips:
        report_time(captioner, sorted(args.clips.glob("*.mp4"))[: args.limit or 20])


if __name__ == "__main__":
    main()
