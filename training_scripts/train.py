"""Train a captioning model: accelerate launch training_scripts/train.py RECIPE [key=value ...]"""

import argparse
import logging
import sys
from pathlib import Path

from video_captioning.training.recipe import load_recipe
from video_captioning.training.run import train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path, help="a YAML file; see training_scripts/recipes")
    parser.add_argument("overrides", nargs="*", help="such as data_dir=clips or stages.captions.trainer.bf16=true")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("video_captioning").setLevel(logging.INFO)
    try:
        train(load_recipe(args.recipe, args.overrides))
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
