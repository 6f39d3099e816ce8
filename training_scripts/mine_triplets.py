"""Parse a text corpus, and write the lexicon and the sentences with their subject, verb and object."""

import argparse
import sys
from pathlib import Path

from tqdm import tqdm

from video_captioning.metrics.wordnet import DEBIAN_WORDNET, open_wordnet
from video_captioning.text.lexicon import LEXICON_NAME
from video_captioning.training.triplet_mining import mine, sample_corpus, write_corpus, write_lexicon
from video_captioning.training.triplet_parsing import parse

CORPUS_NAME = "sentences.jsonl.gz"
# Parsing is slow, so the sample favours the captions of short clips.
SOURCE_SHARES = {"msvd": 1.0, "msrvtt": 0.5}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="JSON Lines, plain or gzipped, with text and optionally source")
    parser.add_argument("folder", type=Path, help=f"where to write {LEXICON_NAME} and {CORPUS_NAME}")
    parser.add_argument("--share", type=float, default=1.0, help="share to parse of sources other than msvd, msrvtt")
    parser.add_argument("--wordnet", type=Path, default=DEBIAN_WORDNET, help="the folder of WordNet 3.0")
    args = parser.parse_args()
    if not 0 <= args.share <= 1:
        parser.error("--share must be from 0 to 1")
    if (args.folder / CORPUS_NAME).resolve() == args.corpus.resolve():
        parser.error("the output would replace the corpus; choose another folder")
    try:
        rows = sample_corpus(args.corpus, SOURCE_SHARES, args.share)
        wordnet = open_wordnet(args.wordnet)
        args.folder.mkdir(parents=True, exist_ok=True)
        lexicon, triplets = mine(tqdm(parse(row["text"] for row in rows), "Parsing", len(rows)), wordnet)
        write_lexicon(lexicon, args.folder / LEXICON_NAME)
        write_corpus(rows, triplets, args.folder / CORPUS_NAME)
    except (ValueError, OSError, ImportError) as error:
        sys.exit(f"error: {error}")
    print(f"Found a triplet in {sum(map(bool, triplets))} of {len(rows)} sentences.")


if __name__ == "__main__":
    main()
