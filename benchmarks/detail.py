"""What each part of the detailed style's search adds, on captioned clips that are encoded once."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import torch
from transformers import pipeline

from video_captioning.annotations.captions import read_captions
from video_captioning.bundled import BUNDLED_NAME, locate_model
from video_captioning.metrics.scoring import score_captions
from video_captioning.text.lexicon import Lexicon, load_lexicon
from video_captioning.text.repetition import gist
from video_captioning.text.words import content_words

VARIANTS: dict[str, dict[str, float]] = {
    "Default": {},
    "Without the bonus": {"detail_bonus": 0},
    "Without doubt": {"detail_doubt": 0},
    "Without reranking": {"detail_rerank": 0},
    "Without all three": {"detail_bonus": 0, "detail_doubt": 0, "detail_rerank": 0},
    "With a bonus of 1.3 and reranking of 130": {"detail_bonus": 1.3, "detail_rerank": 130},
}
MIN_VERB_SHARE = 0.6


def unconfirmed(caption: str, references: Sequence[str], lexicon: Lexicon) -> tuple[bool, bool]:
    """Whether the caption has a verb, and another content word, that no reference has in any form."""
    said = {stem for reference in references for stem in gist(reference)}
    entries = [lexicon.words.get(word.lower()) for word in content_words(caption) if not said.issuperset(gist(word))]
    is_verb = [entry is not None and entry.verb >= MIN_VERB_SHARE for entry in entries]
    return any(is_verb), not all(is_verb)


def captions_of_variants(captioner: Any, video: Path) -> list[str]:
    model, captions = captioner.captioner.model, []
    inputs = captioner.processor(video)
    encoded = model.encode_videos(inputs.pixel_values, inputs.frame_mask)
    with patch.object(model, "encode_videos", return_value=encoded):
        for changes in VARIANTS.values():
            with patch.dict(vars(model.config), changes):
                captions.append(captioner(video)[0]["generated_text"])
    return captions


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a videofolder with several captions for each clip")
    parser.add_argument("--model", default=BUNDLED_NAME)
    args = parser.parse_args()
    captioner, clips = pipeline("video-captioning", model=locate_model(args.model)), read_captions(args.clips)
    references, lexicon = list(clips.values()), load_lexicon(captioner.model.config)
    by_variant = list(zip(*(captions_of_variants(captioner, args.clips / name) for name in clips), strict=True))
    print("| Search | CIDEr-D | Change | Identification | Change | Unconfirmed verb | Other unconfirmed word |")
    print("| --- " * 7 + "|")
    for name, captions in zip(VARIANTS, by_variant, strict=True):
        cells = [name]
        for result in score_captions(
            captions, references, ["cider_d", "identification"], baseline=by_variant[0]
        ).values():
            cells += [f"{result.score.value:.1f}", f"{result.difference:+.1f}" if VARIANTS[name] else ""]
        found = [unconfirmed(*pair, lexicon) for pair in zip(captions, references, strict=True)]
        cells += [f"{fmean(column):.0%}" for column in zip(*found, strict=True)]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
