"""Training the checker: it imitates the text tower, matches captions to their pictures, and rejects spoilt ones."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus
from torch.utils.data import Dataset

from ..model.checker import CaptionChecker
from ..modeling_video_captioning import VideoCaptioningModel
from ..processing_video_captioning import VideoCaptioningProcessor
from ..text.words import STOP_WORDS
from .mixture import Mixture
from .recipe import Objective

SPOILT_SHARE = 0.35
# Inverse temperatures: for telling a caption's picture from the batch's others, and a caption from its spoilt copy.
MATCHING_SCALE, SPOILING_SCALE = 25.0, 40.0
SPOILING_MARGIN = 0.03  # in cosine
IMITATION_WEIGHT, SPOILING_WEIGHT = 4.0, 0.7
PHRASE_STARTS = frozenset({"and", "at", "behind", "by", "in", "near", "on", "wearing", "while", "with"})


class CheckerExample(NamedTuple):
    """A caption and the unit vector that the checker should recover from it."""

    caption: str
    embed: Tensor
    is_picture: bool  # or else it is the text tower's embedding of the caption
    seed: int  # chooses whether and how to spoil it


class CheckerExamples(Dataset):
    """One caption of each of a mixture's draws."""

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture

    def __len__(self) -> int:
        return len(self.mixture)

    def __getitem__(self, index: int) -> CheckerExample:
        corpus, number, rng = self.mixture.draw_group(index)
        group, features = corpus.groups[number], self.mixture.features
        position = int(rng.integers(len(group.captions)))
        if group.video_key:
            embed = features.pooled(group.video_key)
        else:
            embed = features.stand_in([group.sentence_keys[position]])[0]
        return CheckerExample(group.captions[position], embed, bool(group.video_key), int(rng.integers(2**31)))


class CheckerCollator:
    """Makes a batch for `CheckerObjective`, in which spoilt copies of some captions follow the true ones."""

    def __init__(self, processor: VideoCaptioningProcessor) -> None:
        self.processor = processor

    def __call__(self, examples: Sequence[CheckerExample]) -> dict[str, Any]:
        captions, spoilt = [example.caption for example in examples], {}
        rng = np.random.default_rng(examples[0].seed)
        for row, caption in enumerate(captions):
            if rng.random() < SPOILT_SHARE and (copy := spoil(caption, captions[row - 1], rng)) != caption:
                spoilt[row] = copy
        return {
            "captions": self.processor.target_ids([*captions, *spoilt.values()]),
            "embeds": torch.stack([example.embed for example in examples]),
            "is_picture": torch.tensor([example.is_picture for example in examples]),
            "spoilt_rows": torch.tensor(list(spoilt), dtype=torch.long),
        }


def spoil(caption: str, other: str, rng: np.random.Generator) -> str:
    """The caption with one fault: a word or a phrase from `other`, something said twice, or words out of order."""
    words, foreign = caption.rstrip(" .").split(), other.rstrip(" .").lower().split()
    own_places, foreign_places = _content_places(words), _content_places(foreign)
    if len(own_places) < 2 or not foreign_places:
        return caption
    first, second = sorted(rng.choice(own_places, 2, replace=False).tolist())
    match rng.integers(6):
        case 0:
            words[rng.choice([first, second])] = foreign[rng.choice(foreign_places)]
        case 1 | 2:
            words += _last_phrase(foreign)
        case 3:
            words[second] = words[first]
        case 4:
            words += _last_phrase(words[: second + 1])
        case _:
            words[first], words[second] = words[second], words[first]
    return caption if words == caption.rstrip(" .").split() else " ".join(words)


def _content_places(words: Sequence[str]) -> list[int]:
    return [place for place, word in enumerate(words) if len(word) > 2 and word.lower() not in STOP_WORDS]


def _last_phrase(words: list[str]) -> list[str]:
    """Words that could end a caption, such as "on a beach"."""
    starts = [place for place, word in enumerate(words[:-1]) if word in PHRASE_STARTS]
    return words[starts[-1] :] if starts else ["with", "a", words[-1]]


class CheckerObjective(nn.Module):
    """The checker's losses. The rest of the model stays frozen."""

    def __init__(self, captioner: VideoCaptioningModel, weights: Objective) -> None:
        super().__init__()
        self.captioner, self.weights, self.heads = captioner.requires_grad_(False), weights, nn.ModuleDict()
        captioner.checker.requires_grad_(True)

    def forward(
        self, captions: list[list[int]], embeds: Tensor, is_picture: Tensor, spoilt_rows: Tensor
    ) -> dict[str, Tensor]:
        read, count = self.captioner.checker(captions), len(embeds)
        owners = torch.cat([torch.arange(count, device=embeds.device), spoilt_rows])
        cosines = (read.embeds * embeds[owners]).sum(dim=-1)
        fits = cosines - read.faults

        imitation = ((1 - cosines[:count]) * ~is_picture).mean()
        scores = MATCHING_SCALE * read.embeds[:count][is_picture] @ embeds[is_picture].T
        own = torch.arange(len(scores), device=scores.device)
        matching = sum(cross_entropy(each.float(), own, reduction="sum") for each in (scores, scores.T)) / (2 * count)
        shortfall = fits[count:] - fits[spoilt_rows] + SPOILING_MARGIN
        spoiling = softplus(SPOILING_SCALE * shortfall).sum() / max(len(shortfall), 1)
        imitation = imitation + read.faults[:count].mean()  # a true caption has no faults
        return {"loss": self.weights.checker * (IMITATION_WEIGHT * imitation + matching + SPOILING_WEIGHT * spoiling)}


@torch.no_grad()
def add_checker(model: VideoCaptioningModel, token_counts: Counter[int], min_count: int) -> None:
    """Give a model a checker that starts as a bag of words: the sum of the tagger's word embeddings."""
    config, tagger = model.config, model.tagger
    known = sorted(token for token, count in token_counts.items() if count >= min_count)
    config.num_checker_tokens = len(known) + 1
    if config.num_rival_axes:
        config.num_rival_axes = 0
        del model.rivals
    checker = model.checker = CaptionChecker(config)
    checker.apply(model._init_weights)
    checker.row_of_token[known] = torch.arange(1, len(known) + 1, dtype=torch.int32)

    words = tagger.embeds().cpu() * (-tagger.log_prior.cpu()).clamp(min=1).sqrt()[:, None] / 3  # rare ones say more
    axes = torch.linalg.svd(words, full_matrices=False).Vh[: config.checker_size]
    is_whole = (tagger.token_ids[:, 1] < 0).cpu()
    rows = checker.row_of_token[tagger.token_ids[:, 0].cpu()][is_whole].long()
    checker.tokens.weight[rows[rows > 0], : len(axes)] = (words[is_whole] @ axes.T)[rows > 0]
    checker.shortcut.weight[:, : len(axes)] = axes.T
    for name, weight in checker.named_parameters():
        if name.endswith(("linear2.weight", "out_proj.weight", "output.3.weight")):
            weight.mul_(0.05)  # the layers start close to doing nothing
