"""Where and when each thing that a caption names can be seen."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from math import ceil
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate, linear, max_pool2d, normalize

from ..model.features import EncodedFrames
from ..modeling_video_captioning import VideoCaptioningModel
from ..reader import SampledVideo
from ..text.lexicon import load_lexicon
from ..text.phrases import Phrase, find_phrases, other_words

# The cosine at which a phrase scores one half and gets a box, and the rise that multiplies its odds by e.
MIN_EVIDENCE, EVIDENCE_SCALE = 0.125, 0.04
# Words for people match every picture less well, whether or not someone is in it.
PEOPLE_ALLOWANCE = 0.05
# A box holds connected cells above this share of the way from the frame's weakest evidence to its strongest.
BOX_LEVEL = 0.6
CELLS_PER_PATCH = 3
# The higher these are, the less evidence spreads: to patches that look alike, and to neighbouring ones.
AFFINITY, SHARPNESS = 5.0, 1.0
# Beside a phrase's noun at 1: the words before it count for it, and the caption's other things against it.
MODIFIER_WEIGHT, OTHERS_WEIGHT = 0.3, 0.4
FURTHER = frozenset({"another", "other"})


@dataclass(frozen=True)
class Box:
    """A rectangle in displayed pixels, measured from the top left corner."""

    xmin: int
    ymin: int
    xmax: int
    ymax: int


@dataclass(frozen=True)
class GroundedPhrase:
    """A phrase of a caption, with the time and the box where it is seen."""

    phrase: str
    timestamp: float
    score: float  # the visual support, from 0 to 1
    box: Box

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"timestamp": round(self.timestamp, 3)}


@dataclass(frozen=True)
class Evidence:
    """What the frames show of a phrase or word."""

    phrase: Phrase
    frame: int  # the one that shows it best
    heat: Tensor  # (rows, columns): where in that frame, from 0 to 1
    score: float
    grounded: GroundedPhrase | None  # only for a thing that is seen


class Grounder:
    """Compares the words of a caption with the patches of its frames, through the concept table."""

    def __init__(self, model: VideoCaptioningModel, tokenizer: Any) -> None:
        self.model, self.rows = model, model.tagger.rows(tokenizer)
        self.vocabulary = load_lexicon(model).words

    @torch.no_grad()
    def __call__(self, caption: str, video: SampledVideo, encoded: EncodedFrames) -> list[Evidence]:
        """The evidence for each phrase and other content word that the table holds, in the caption's order."""
        things = find_phrases(caption, self.vocabulary)
        queries = self._queries([*things, *other_words(caption, things)])
        if not queries:
            return []
        vectors = torch.stack(
            [*queries.values(), *(self._other_things(phrase, things, queries) for phrase in queries)]
        )
        own, others = evidence_maps(self.model, encoded, vectors).chunk(2)
        found = []
        mentions: Counter[str] = Counter()
        for phrase, maps, other_maps in zip(queries, own, others, strict=True):
            frame = int(maps.amax(dim=(1, 2)).argmax())
            heat = heat_shares(maps[frame] - OTHERS_WEIGHT * other_maps[frame])
            score, grounded = support(phrase, maps[frame]), None
            if phrase in things:
                # "Another dog" gets the next best place; "the dog" is the same dog again.
                mentions[phrase.lemma] += phrase.lemma not in mentions or not FURTHER.isdisjoint(phrase.words)
                for blob in find_blobs(heat)[mentions[phrase.lemma] - 1 :][:1]:
                    if (score := support(phrase, maps[frame][blob])) >= 0.5:
                        grounded = GroundedPhrase(phrase.text, video.timestamps[frame], score, _enclose(blob, video))
            found.append(Evidence(phrase, frame, heat, score, grounded))
        return sorted(found, key=lambda evidence: evidence.phrase.start)

    def best_frame(self, caption: str, encoded: EncodedFrames) -> int:
        """The frame that shows most of the things that a caption names, judging by its regions alone."""
        queries = self._queries(find_phrases(caption, self.vocabulary))
        if not queries:
            return len(encoded) // 2
        return int((encoded.regions.float() @ torch.stack(list(queries.values())).T).amax(dim=1).sum(dim=1).argmax())

    def _queries(self, phrases: Iterable[Phrase]) -> dict[Phrase, Tensor]:
        """A unit vector for each phrase whose last word is in the concept table."""
        queries, rows = {}, self.rows
        for phrase in phrases:
            *modifiers, noun = phrase.words
            if (row := rows.get(noun, rows.get(phrase.lemma))) is None:
                continue
            weights = {rows[word]: MODIFIER_WEIGHT for word in modifiers if word in rows} | {row: 1.0}
            if phrase.is_person and "person" in rows:  # alone, "woman" finds only the face
                weights[rows["person"]] = 1.0
            embeds = self.model.tagger.embeds(list(weights))
            queries[phrase] = normalize(embeds.new_tensor(list(weights.values())) @ embeds, dim=0)
        return queries

    @staticmethod
    def _other_things(phrase: Phrase, things: Sequence[Phrase], queries: Mapping[Phrase, Tensor]) -> Tensor:
        """A unit vector for the caption's other things, which its box should leave out. Zeros if there are none."""
        others = [
            queries[thing]
            for thing in things
            if thing in queries and thing.lemma != phrase.lemma and not (thing.is_person and phrase.is_person)
        ]
        return normalize(sum(others, torch.zeros_like(queries[phrase])), dim=0)


def support(phrase: Phrase, evidence: Tensor) -> float:
    strongest = evidence.max() + PEOPLE_ALLOWANCE * phrase.is_person
    return float(((strongest - MIN_EVIDENCE) / EVIDENCE_SCALE).sigmoid())


def patch_embeds(model: VideoCaptioningModel, encoded: EncodedFrames) -> Tensor:
    """Each patch in the space of the concept table, (frames, patches, size).

    A patch gets the value that the encoder's pooling head would give it if it attended to nothing else. The head's
    MLP is left out: it is four fifths of the work, and boxes are no better with it. Patches that look alike then
    share their values, which spreads the evidence from a face over the whole body.
    """
    assert encoded.patches is not None
    attention, size = model.vision_model.head.attention, encoded.patches.shape[-1]
    values = linear(encoded.patches, attention.in_proj_weight[-size:], attention.in_proj_bias[-size:])
    patches = encoded.patches.float()
    looks = normalize(patches - patches.mean(dim=1, keepdim=True), dim=-1)
    return (AFFINITY * looks @ looks.mT).softmax(dim=-1) @ normalize(attention.out_proj(values).float(), dim=-1)


def evidence_maps(model: VideoCaptioningModel, encoded: EncodedFrames, queries: Tensor) -> Tensor:
    """Each query's match with each place, blurred and enlarged: (queries, frames, rows, columns), on the CPU."""
    cosines = (patch_embeds(model, encoded) @ queries.T).cpu()
    side = round(cosines.shape[1] ** 0.5)
    steps = torch.arange(side, dtype=cosines.dtype)
    blur = (-SHARPNESS * (steps[:, None] - steps) ** 2).softmax(dim=-1)
    maps = blur @ cosines.permute(2, 0, 1).unflatten(-1, (side, side)) @ blur.T
    return interpolate(maps, scale_factor=CELLS_PER_PATCH, mode="bilinear")


def heat_shares(evidence: Tensor) -> Tensor:
    """A map on a scale from its weakest cell, at 0, to its strongest, at 1. An even map is 1 everywhere."""
    return 1 - (evidence.max() - evidence) / (evidence.max() - evidence.min()).clamp(min=1e-6)


def find_blobs(heat: Tensor) -> list[Tensor]:
    """A mask for each connected group of strong cells in a (rows, columns) map, the one with most evidence first."""
    excess = heat - BOX_LEVEL
    strong = excess >= 0
    labels = torch.arange(1.0, heat.numel() + 1).view_as(heat) * strong
    while not (spread := max_pool2d(labels[None], 3, stride=1, padding=1)[0] * strong).equal(labels):
        labels = spread
    return sorted((labels == label for label in labels[strong].unique()), key=lambda blob: -float(excess[blob].sum()))


def _enclose(blob: Tensor, video: SampledVideo) -> Box:
    """The box around a blob. Frames are squashed to a square for the encoder, so each axis scales back on its own."""
    (top, left), (bottom, right) = (end.tolist() for end in blob.nonzero().aminmax(dim=0))
    side, width, height = len(blob), video.width, video.height
    return Box(
        left * width // side,
        top * height // side,
        ceil((right + 1) * width / side),
        ceil((bottom + 1) * height / side),
    )
