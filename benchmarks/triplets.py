"""Accuracy of triplets against the commonest subject, verb and object of each clip's human captions."""

import argparse
import math
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import torch
from transformers import pipeline

from video_captioning.annotations.captions import read_captions
from video_captioning.bundled import BUNDLED_NAME, locate_model
from video_captioning.generation.triplets import DEFAULT_WEIGHTS, TripletWeights, choose_triplets
from video_captioning.metrics.triplet_accuracy import commonest_parts, triplet_accuracy
from video_captioning.metrics.wordnet import DEBIAN_WORDNET, open_wordnet, wu_palmer
from video_captioning.modeling_video_captioning import VideoFeatures
from video_captioning.training.triplet_parsing import find_triplet, parse

SYSTEMS = {
    "Vision alone": TripletWeights(language=(0, 0, 0), rarity=(0, 0, 0), expansion=0, no_object=-math.inf),
    "With the language model": replace(DEFAULT_WEIGHTS, expansion=0),
    "And verb expansion": DEFAULT_WEIGHTS,
}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a videofolder with several captions for each clip")
    parser.add_argument("--model", default=BUNDLED_NAME)
    parser.add_argument("--wordnet", type=Path, default=DEBIAN_WORDNET, help="the folder of WordNet 3.0")
    parser.add_argument("--limit", type=int, help="use only the first clips")
    args = parser.parse_args()
    similarity = cache(partial(wu_palmer, open_wordnet(args.wordnet)))
    clips = dict(list(read_captions(args.clips).items())[: args.limit])
    documents = parse(caption for captions in clips.values() for caption in captions)
    captioner = pipeline("video-captioning", model=locate_model(args.model)).backend
    model, processor = captioner.model, captioner.processor

    references, videos = [], []
    for name, captions in clips.items():
        if found := [triplet for _ in captions if (triplet := find_triplet(next(documents)))]:
            references.append(commonest_parts(found))
            inputs = processor(args.clips / name)
            videos.append(model.get_video_features(inputs.pixel_values, inputs.frame_mask))
    features = VideoFeatures.join(videos)
    chosen = {name: choose_triplets(model, processor.tokenizer, features, SYSTEMS[name]) for name in SYSTEMS}

    for title, options in (("Binary", {}), ("Wu-Palmer", {"similarity": similarity})):
        print(f"| {title}, {len(references)} clips | Subject | Verb | Object | All three |\n{'| --- ' * 5}|")
        for name, triplets in chosen.items():
            estimates = (scores.estimate() for scores in triplet_accuracy(triplets, references, **options).values())
            print(f"| {name} | {' | '.join(f'{e.value:.1f} [{e.low:.0f}, {e.high:.0f}]' for e in estimates)} |")
        print()


if __name__ == "__main__":
    main()
