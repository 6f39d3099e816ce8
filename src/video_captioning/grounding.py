"""Where and when each thing that a caption names can be seen."""

from collections import Counter
from dataclasses import dataclass, replace
from math import ceil

import torch
from torch import Tensor
from torch.nn.functional import linear, max_pool2d, normalize

from .features import EncodedFrames
from .lexicon import load_lexicon
from .modeling_video_captioning import VideoCaptioningModel
from .phrases import PEOPLE, Phrase, find_phrases
from .processing_video_captioning import VideoCaptioningProcessor
from .reader import SampledVideo

# The cosine at which a phrase scores one half and gets a box, and the rise that multiplies its odds by e.
MIN_EVIDENCE, EVIDENCE_SCALE = 0.12, 0.05
# A box holds connected patches above this share of the way from the frame's weakest evidence to its strongest.
BOX_LEVEL = 0.52
MODIFIER_WEIGHT = 0.3


@dataclass(frozen=True)
class Box:
    """In displayed pixels, from the top left corner."""

    xmin: int
    ymin: int
    xmax: int
    ymax: int


@dataclass(frozen=True)
class Region:
    phrase: str
    timestamp: float
    score: float  # the visual support, from 0 to 1
    box: Box


@torch.no_grad()
def ground(
    model: VideoCaptioningModel,
    processor: VideoCaptioningProcessor,
    caption: str,
    video: SampledVideo,
    encoded: EncodedFrames,
) -> list[Region]:
    """A box for each noun phrase that the frames support, in the caption's order, on the frame that shows it best.

    Args:
        encoded: The encoding of `video`'s frames. If it has no patches, one frame is encoded again.
    """
    phrases, queries = phrase_queries(model, processor, caption)
    if not phrases:
        return []
    video, encoded = with_patches(model, processor, video, encoded, queries)
    regions = []
    mentions: Counter[str] = Counter()
    for phrase, maps in zip(phrases, evidence_maps(model, encoded, queries), strict=True):
        frame = int(maps.amax(dim=(1, 2)).argmax())
        mentions[phrase.lemma] += phrase.lemma not in mentions or not {"another", "other"}.isdisjoint(phrase.words)
        for blob in find_blobs(maps[frame])[mentions[phrase.lemma] - 1 :][:1]:
            if (score := support(maps[frame][blob].max())) >= 0.5:
                regions.append(Region(phrase.text, video.timestamps[frame], score, _enclose(blob, video)))
    return regions


def support(evidence: Tensor) -> float:
    return float(((evidence - MIN_EVIDENCE) / EVIDENCE_SCALE).sigmoid())


def phrase_queries(
    model: VideoCaptioningModel, processor: VideoCaptioningProcessor, caption: str
) -> tuple[list[Phrase], Tensor]:
    """The phrases whose noun is in the concept table, and a unit vector for each."""
    rows = model.tagger.rows(processor.tokenizer)
    phrases, queries = [], []
    for phrase in find_phrases(caption, load_lexicon(model.config).words):
        *modifiers, noun = phrase.words
        if (row := rows.get(noun, rows.get(phrase.lemma))) is None:
            continue
        weights = {rows[word]: MODIFIER_WEIGHT for word in modifiers if word in rows} | {row: 1.0}
        if phrase.lemma in PEOPLE and "person" in rows:  # alone, "woman" finds only the face
            weights[rows["person"]] = 1.0
        embeds = model.tagger.embeds(list(weights))
        phrases.append(phrase)
        queries.append(normalize(embeds.new_tensor(list(weights.values())) @ embeds, dim=0))
    return phrases, torch.stack(queries) if queries else model.tagger.embeds([])


def with_patches(
    model: VideoCaptioningModel,
    processor: VideoCaptioningProcessor,
    video: SampledVideo,
    encoded: EncodedFrames,
    queries: Tensor,
) -> tuple[SampledVideo, EncodedFrames]:
    """The frames as they are or, where patches were not kept, the one whose regions best match all the queries."""
    if len(encoded) != len(video.frames):
        raise ValueError(f"The video has {len(video.frames)} frames, but {len(encoded)} were encoded.")
    if encoded.patches is not None:
        return video, encoded
    frame = int((encoded.regions.float() @ queries.T).amax(dim=1).sum(dim=1).argmax())
    video = replace(video, frames=video.frames[[frame]], timestamps=(video.timestamps[frame],))
    return video, model.encode(processor.to_pixels(processor.read(video).frames))


def evidence_maps(model: VideoCaptioningModel, encoded: EncodedFrames, queries: Tensor) -> Tensor:
    """Each query's cosine with each patch, slightly blurred: (queries, frames, rows, columns), on the CPU.

    A patch gets the value that the encoder's pooling head would give it if it attended to nothing else. The head's
    MLP is left out: it is four fifths of the work, and boxes are no better with it.
    """
    assert encoded.patches is not None
    attention, size = model.vision_model.head.attention, queries.shape[-1]
    values = linear(encoded.patches, attention.in_proj_weight[-size:], attention.in_proj_bias[-size:])
    cosines = (normalize(attention.out_proj(values).float(), dim=-1) @ queries.T).cpu()
    side = round(cosines.shape[1] ** 0.5)
    steps = torch.arange(side, dtype=cosines.dtype)
    blur = (-((steps[:, None] - steps) ** 2)).softmax(dim=-1)
    return blur @ cosines.permute(2, 0, 1).unflatten(-1, (side, side)) @ blur.T


def find_blobs(evidence: Tensor) -> list[Tensor]:
    """A mask for each connected group of strong patches in a (rows, columns) map, the one with most evidence first."""
    excess = evidence - evidence.min().lerp(evidence.max(), BOX_LEVEL)
    strong = excess >= 0
    labels = torch.arange(1.0, evidence.numel() + 1).view_as(evidence) * strong
    while not (spread := max_pool2d(labels[None], 3, stride=1, padding=1)[0] * strong).equal(labels):
        labels = spread
    return sorted((labels == label for label in labels[strong].unique()), key=lambda blob: -float(excess[blob].sum()))


def _enclose(blob: Tensor, video: SampledVideo) -> Box:
    """Frames are squashed to a square for the encoder, so each axis scales back on its own."""
    (top, left), (bottom, right) = (end.tolist() for end in blob.nonzero().aminmax(dim=0))
    side, width, height = len(blob), video.width, video.height
    return Box(
        left * width // side,
        top * height // side,
        ceil((right + 1) * width / side),
        ceil((bottom + 1) * height / side),
    )
