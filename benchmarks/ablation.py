"""Train a short recipe once for each part of the model, with that part changed, and print the paired differences.

A finished run is not trained again, so the command can be stopped and repeated.
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file

from video_captioning import VideoCaptioningModel, VideoCaptioningProcessor
from video_captioning.fast import fast_model
from video_captioning.generation.policy import DecodingPolicy
from video_captioning.generation.writing import CaptionWriter
from video_captioning.metrics.scoring import score_captions
from video_captioning.model.features import EncodedFrames
from video_captioning.modeling_video_captioning import VideoFeatures
from video_captioning.training.auxiliary import Reconstructor
from video_captioning.training.cache import FeatureCache
from video_captioning.training.embedding import Embedder
from video_captioning.training.examples import CenteredFeatures, validation_examples
from video_captioning.training.recipe import Recipe, Source, load_recipe
from video_captioning.training.resuming import last_checkpoint
from video_captioning.training.run import DEFAULT_CACHE_DIR, train
from video_captioning.training.sources import load_groups
from video_captioning.training.trainer import HEADS_NAME

OBJECTIVE = "stages.captions.objective"
BASELINE, RECONSTRUCTOR = "Baseline", "With the reconstructor"
VARIANTS = {
    BASELINE: [],
    "Without concept tags and word evidence": ["model.num_tags=0", "model.use_word_evidence=false"],
    "Without the appearance stream": ["model.use_appearance=false"],
    "Without the motion stream": ["model.use_motion=false"],
    "Without spatial attention": ["model.use_spatial_attention=false"],
    "Without channel attention": ["model.use_channel_attention=false"],
    "Without temporal attention": ["model.use_temporal_attention=false"],
    "Without distillation": [f"{OBJECTIVE}.distillation=0"],
    "With a tenth of the distillation": [f"{OBJECTIVE}.distillation=0.01"],
    "Without text-only data": ["stages.concepts.shares.text=0", "stages.captions.shares.text=0"],
    RECONSTRUCTOR: [f"{OBJECTIVE}.reconstruction=0.2"],
    "With self-critical training": [f"{OBJECTIVE}.self_critical=1"],
    "With contrast and drift too": [
        f"{OBJECTIVE}.{setting}" for setting in ("self_critical=1", "contrast=1", "drift=0.05")
    ],
    "Another seed": ["seed=1"],
}
METRICS = ("cider_d", "identification")
VIDEOS_PER_BATCH = 32
CANDIDATES = 3


class Trial:
    """A trained variant and the clips to try it on."""

    def __init__(self, recipe: Recipe, clips: Source) -> None:
        self.recipe, folder = recipe, recipe.output_dir / "model"
        if not (folder / "README.md").exists():  # training writes the card last
            train(recipe)
        self.model = VideoCaptioningModel.from_pretrained(folder, dtype=torch.float32)
        self.processor = VideoCaptioningProcessor.from_pretrained(folder)
        cache = FeatureCache(recipe.cache_dir or DEFAULT_CACHE_DIR)
        groups = load_groups(clips, recipe.data_dir, Embedder(self.model, self.processor, cache, recipe.num_frames))
        examples = validation_examples(groups, CenteredFeatures(cache, self.model))
        self.references = [example.references for example in examples]
        self.videos = [EncodedFrames.of(example.frame_embeds, example.region_embeds) for example in examples]

    def captions(self, count: int = 1) -> list[list[str]]:
        writer = CaptionWriter(fast_model(self.model), self.processor)
        options = {"num_beams": CANDIDATES, "num_return_sequences": count}
        policy = DecodingPolicy.resolve(self.model, options=options, steer=False)
        return [
            [caption.text for caption in captions]
            for start in range(0, len(self.videos), VIDEOS_PER_BATCH)
            for captions in writer.write(self.videos[start : start + VIDEOS_PER_BATCH], policy)
        ]

    @torch.no_grad()
    def reranked(self) -> list[str]:
        """Of each clip's beams, the one from which the reconstructor best recovers the video."""
        heads = torch.nn.ModuleDict({"reconstruction": Reconstructor(self.model.config)})
        heads.load_state_dict(
            load_file(f"{last_checkpoint(self.recipe.output_dir / 'captions')}/{HEADS_NAME}"), strict=False
        )
        prompt = self.processor.video_ids() + self.processor.request_ids("detailed")

        def error(caption: str, video: VideoFeatures) -> float:
            input_ids = torch.tensor([prompt + self.processor.target_ids([caption])[0][:-1]])
            hidden = self.model(input_ids, video_features=video, logits_to_keep=1).last_hidden_state
            fused = video.prefix[:, : self.model.config.num_queries]
            return float(heads["reconstruction"]([hidden[0, len(prompt) - 1 :]], fused))

        return [
            min(captions, key=lambda caption: error(caption, self.model.fuse_videos([self.videos[row]])))
            for row, captions in enumerate(self.captions(CANDIDATES))
        ]


def table_row(name: str, captions: list[str], references: Sequence[Sequence[str]], baseline: list[str]) -> str:
    cells = [name]
    for result in score_captions(captions, references, METRICS, baseline=baseline).values():
        cells += [f"{result.score.value:.1f}", "" if name == BASELINE else f"{result.difference:+.1f}"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path, help="training_scripts/recipes/ablation.yaml")
    parser.add_argument("clips", help="the captioned clips to score on, under the recipe's data_dir")
    parser.add_argument("overrides", nargs="*", help="for every run, such as stages.captions.trainer.max_steps=2000")
    parser.add_argument(
        "--only", default="", metavar="WORD", help="beside the baseline, the runs with it in their name"
    )
    args = parser.parse_args()
    rows = ["| Run | CIDEr-D | Change | Identification | Change |", "| --- | --- | --- | --- | --- |"]
    baseline: list[str] = []
    for name, changes in VARIANTS.items():
        if name != BASELINE and args.only not in name:
            continue
        recipe = load_recipe(args.recipe, [*args.overrides, *changes])
        recipe.output_dir /= re.sub(r"\W+", "-", name.lower())
        trial = Trial(recipe, Source(path=args.clips))
        captions = [best for (best,) in trial.captions()]
        baseline = baseline or captions
        rows.append(table_row(name, captions, trial.references, baseline))
        if name == RECONSTRUCTOR:
            rows.append(table_row("The same, reranking its beams", trial.reranked(), trial.references, baseline))
    print("\n".join(rows))


if __name__ == "__main__":
    main()
