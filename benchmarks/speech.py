"""What speech adds: caption each event of a timeline file from its speech, and from nothing, with no frames."""

import argparse
from pathlib import Path

import torch

from video_captioning import BUNDLED_MODEL, VideoCaptioningModel, VideoCaptioningProcessor
from video_captioning.annotations.timed import read_timed_annotations
from video_captioning.fast import fast_model
from video_captioning.generation.policy import DecodingPolicy
from video_captioning.generation.writing import CaptionWriter
from video_captioning.metrics.scoring import score_captions
from video_captioning.model.features import EncodedFrames
from video_captioning.text.cues import spoken_between
from video_captioning.tokens import STYLES

METRICS = ("cider_d", "bleu_4", "rouge_l")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timelines", type=Path, help="the YouCook2 layout, with each video's speech")
    parser.add_argument("--subset", default="test")
    parser.add_argument("--model", default=BUNDLED_MODEL)
    parser.add_argument("--style", choices=STYLES, default="concise")
    args = parser.parse_args()
    timelines = [
        timeline for timeline in read_timed_annotations(args.timelines).values() if timeline.subset == args.subset
    ]
    events = [(event, timeline.speech) for timeline in timelines for event in timeline.events]
    said = [spoken_between(speech, event.start, event.end) for event, speech in events]

    model = fast_model(VideoCaptioningModel.from_pretrained(args.model, dtype=torch.float32))
    processor = VideoCaptioningProcessor.from_pretrained(args.model)
    size, count = len(model.image_mean), len(said) + 1
    empty = EncodedFrames.of(torch.zeros(1, size))
    written = CaptionWriter(model, processor).write(
        [empty] * count, DecodingPolicy.resolve(model, args.style), ["", *said]
    )
    unheard, *heard = (captions[0].text for captions in written)

    references = [[event.text] for event, _ in events]
    print(f"{len(events)} events of {len(timelines)} videos\n")
    print("| Metric | No speech | Speech | Gain |\n| --- | --- | --- | --- |")
    for name, result in score_captions(heard, references, METRICS, baseline=[unheard] * len(heard)).items():
        assert result.baseline and result.difference
        print(f"| {name} | {result.baseline.value:.1f} | {result.score.value:.1f} | {result.difference:.1f} |")


if __name__ == "__main__":
    main()
