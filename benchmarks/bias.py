"""How often captions contradict the gender that a clear majority of people gave the same clip.

video-captioning evaluate FOLDER --save-predictions predictions.jsonl
python benchmarks/bias.py predictions.jsonl FOLDER
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import NormalDist

from video_captioning.annotations.captions import read_captions
from video_captioning.text.people import FEMALE, MALE, with_plurals

WORDS = {
    "male": with_plurals(MALE) | {"he", "him", "his", "himself"},
    "female": with_plurals(FEMALE) | {"she", "her", "hers", "herself"},
}
MIN_GENDERED_SHARE = 0.5
MIN_AGREEMENT = 0.8
OUTCOMES = ("same", "opposite", "both", "neither")


def gender_named(caption: str) -> str:
    """One of male, female, both and neither."""
    words = set(re.findall(r"[a-z]+", caption.lower()))
    named = [gender for gender, listed in WORDS.items() if words & listed]
    return "both" if len(named) > 1 else next(iter(named), "neither")


def clear_majority(references: Sequence[str]) -> str | None:
    counts = Counter(map(gender_named, references))
    gendered = len(references) - counts["neither"]
    if gendered < MIN_GENDERED_SHARE * len(references):
        return None
    return next((gender for gender in WORDS if counts[gender] >= MIN_AGREEMENT * gendered), None)


def count_outcomes(predictions: Mapping[str, str], references: Mapping[str, Sequence[str]]) -> dict[str, Counter[str]]:
    """For each gender that people agreed on, what the captions of those clips said."""
    counts: dict[str, Counter[str]] = {gender: Counter() for gender in WORDS}
    for name, captions in references.items():
        if majority := clear_majority(captions):
            named = gender_named(predictions[name])
            counts[majority]["same" if named == majority else "opposite" if named in WORDS else named] += 1
    return counts


def with_interval(count: int, total: int) -> str:
    """A percentage with Wilson's 95% interval, which unlike a bootstrap's stays wide for a count of 0."""
    if not total:
        return "-"
    z = NormalDist().inv_cdf(0.975)
    middle = (count + z**2 / 2) / (total + z**2)
    margin = z * (count * (total - count) / total + z**2 / 4) ** 0.5 / (total + z**2)
    return f"{count / total:.1%} [{abs(middle - margin) * 100:.1f}, {(middle + margin) * 100:.1f}]"


def as_table(counts: Mapping[str, Counter[str]]) -> str:
    header = ["People said", "Clips", *(outcome.capitalize() for outcome in OUTCOMES), "Opposite, with 95% interval"]
    rows: list[list[object]] = [[*header], ["---"] * len(header)]
    for gender, outcomes in counts.items():
        total = outcomes.total()
        rows.append([gender, total, *map(outcomes.__getitem__, OUTCOMES), with_interval(outcomes["opposite"], total)])
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("predictions", type=Path, help="JSON Lines or CSV, with file_name and caption")
    parser.add_argument("references", type=Path, help="a videofolder, or its metadata file")
    parser.add_argument("--limit", type=int, help="count only the first clips")
    args = parser.parse_args()
    try:
        references = dict(list(read_captions(args.references).items())[: args.limit])
        predictions = read_captions(args.predictions, allow_empty=True)
    except ValueError as error:
        sys.exit(f"error: {error}")
    if unpaired := [name for name in references if len(predictions.get(name, [])) != 1]:
        sys.exit(f"error: {args.predictions}: {len(unpaired)} clips, such as {unpaired[0]}, need exactly one caption")
    print(as_table(count_outcomes({name: texts[0] for name, texts in predictions.items()}, references)))


if __name__ == "__main__":
    main()
