"""The subject, verb and object of a video: the concept tags propose them, and text says which go together."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..modeling_video_captioning import VideoCaptioningModel, VideoFeatures
from ..text.lexicon import Lexicon, load_lexicon

MAX_PART_LENGTH = 40
NUM_NOUNS = 14
NUM_SEEN_VERBS = 8
NUM_EXPANDED_VERBS = 12
# Smoothing ends in an even choice among this many words.
VOCABULARY_SIZE = 10_000


class Triplet(NamedTuple):
    """Lower-case lemmas. An action without an object, as in "a man dances", has the object ""."""

    subject: str
    verb: str
    object: str = ""


@dataclass(frozen=True)
class TripletWeights:
    """The terms of a triplet's score. The visual scores have weight 1. Threes are for subject, verb and object."""

    language: tuple[float, float, float] = (0.85, 0.25, 0.45)
    # The share of a word's log frequency taken from its visual score, since the language model counts it again.
    rarity: tuple[float, float, float] = (0.8, 0.25, 0.7)
    # The share of a verb's visual score, times their similarity, that a similar verb receives.
    expansion: float = 0.1
    # The visual score of having no object.
    no_object: float = -1.5


DEFAULT_WEIGHTS = TripletWeights()


def choose_triplets(
    model: VideoCaptioningModel, tokenizer: Any, video: VideoFeatures, weights: TripletWeights = DEFAULT_WEIGHTS
) -> list[Triplet]:
    """The best triplet of each video."""
    chooser = _chooser(tuple(model.tagger.words(tokenizer)), load_lexicon(model))
    prior = model.tagger.log_prior.cpu().double().exp().numpy()
    return [chooser.choose(row, prior, weights) for row in video.concepts.detach().cpu().double().exp().numpy()]


class TripletChooser:
    """Turns probabilities of a tagger's words into a triplet. Words that the lexicon lacks are ignored."""

    def __init__(self, words: Sequence[str], lexicon: Lexicon) -> None:
        known = {row: lexicon.words[word.lower()] for row, word in enumerate(words) if word.lower() in lexicon.words}
        nouns = [(row, word.noun_lemma, word.noun) for row, word in known.items() if word.noun]
        verbs = [(row, word.verb_lemma, word.verb) for row, word in known.items() if word.verb]
        if not nouns or not verbs:
            raise ValueError("Triplets need common English nouns and verbs among the model's concept words.")
        self.nouns, self.verbs = _Lemmas(nouns), _Lemmas(verbs)
        self.similar_verbs = lexicon.similar_verbs
        self.language = TripletLanguageModel(lexicon.triplets)

    def choose(self, probabilities: np.ndarray, prior: np.ndarray, weights: TripletWeights) -> Triplet:
        """The candidate with the highest weighted sum of visual and language scores."""
        subject_rarity, verb_rarity, object_rarity = weights.rarity
        subjects = _logs(self.nouns.best(probabilities, prior, subject_rarity, NUM_NOUNS))
        seen_verbs = self.verbs.best(probabilities, prior, verb_rarity, NUM_SEEN_VERBS)
        verbs = _logs(self._expand(seen_verbs, weights.expansion))
        objects = _logs(self.nouns.best(probabilities, prior, object_rarity, NUM_NOUNS)) | {"": weights.no_object}
        subject_weight, verb_weight, object_weight = weights.language
        log_prob, scores = self.language.log_prob, {}
        for subject in subjects:
            opening = subjects[subject] + subject_weight * log_prob(subject, "subject")
            for verb in verbs:
                clause = opening + verbs[verb] + verb_weight * log_prob(verb, "verb", subject)
                for target in objects:
                    if target != subject:
                        ending = objects[target] + object_weight * log_prob(target, "object", verb, subject)
                        # Of equal scores, the one with the better seen subject wins.
                        scores[subject, verb, target] = round(clause + ending, 9)
        return Triplet(*max(scores, key=scores.__getitem__))

    def _expand(self, verbs: dict[str, float], share: float) -> dict[str, float]:
        """Pass part of each verb's score to its neighbours in WordNet, which the tagger need not know."""
        if not share:
            return verbs
        expanded = dict(verbs)
        for verb, score in verbs.items():
            for other, similarity in self.similar_verbs.get(verb, {}).items():
                expanded[other] = expanded.get(other, 0.0) + share * similarity * score
        return dict(sorted(expanded.items(), key=lambda item: -item[1])[:NUM_EXPANDED_VERBS])


class _Lemmas:
    """One word class. "Rides" and "riding" both count towards "ride", each by its share of uses as a verb."""

    def __init__(self, forms: Sequence[tuple[int, str, float]]) -> None:
        self.rows, lemmas, self.shares = map(np.array, zip(*forms, strict=True))
        self.names, self.lemma_of_form = np.unique(lemmas, return_inverse=True)

    def best(self, probabilities: np.ndarray, prior: np.ndarray, rarity: float, count: int) -> dict[str, float]:
        """The likeliest lemmas, in order, with their visual scores before the logarithm."""
        seen, usual = (np.bincount(self.lemma_of_form, p[self.rows] * self.shares) for p in (probabilities, prior))
        return {str(self.names[i]): seen[i] / usual[i] ** rarity for i in np.argsort(-seen, kind="stable")[:count]}


_chooser = lru_cache(maxsize=2)(TripletChooser)


def _logs(scores: dict[str, float]) -> dict[str, float]:
    return {word: math.log(score) if score else -math.inf for word, score in scores.items()}


def as_triplet(value: Any) -> Triplet:
    """Check and tidy a user's triplet: a dict, a sequence of strings, or text such as "man, ride, horse"."""
    parts = value.split(",") if isinstance(value, str) else value
    if isinstance(value, Mapping):
        named = {str(key).strip().lower(): part for key, part in value.items()}
        if len(named) < len(value) or not named.keys() <= set(Triplet._fields):
            raise ValueError(f"The keys of triplet must be subject, verb and object, not {list(value)}.")
        parts = [named.get(field) for field in Triplet._fields]
    if not isinstance(parts, Sequence) or len(parts) not in (2, 3):
        raise ValueError(f'triplet must be a subject, a verb and an object, as in "man, ride, horse", not {value!r}.')
    return Triplet(*(_tidy(field, part) for field, part in zip(Triplet._fields, parts, strict=False)))


def _tidy(field: str, part: Any) -> str:
    if not isinstance(part, str | None):
        raise ValueError(f"The triplet's {field} must be a string, not {part!r}.")
    text = " ".join(unicodedata.normalize("NFC", part or "").lower().split())
    if not text and field != "object":
        raise ValueError(f"The triplet has no {field}; only its object may be empty.")
    if len(text) > MAX_PART_LENGTH:
        raise ValueError(f"The triplet's {field} is longer than {MAX_PART_LENGTH} characters; give a word or two.")
    return text


class TripletLanguageModel:
    """P(subject) P(verb | subject) P(object | verb, subject), with Witten-Bell smoothing.

    Args:
        counts: How often each triplet occurs, by verb, subject and object.
    """

    def __init__(self, counts: Mapping[str, Mapping[str, Mapping[str, int]]]) -> None:
        following: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        for verb, subjects in counts.items():
            for subject, objects in subjects.items():
                total = sum(objects.values())
                following["subject",][subject] += total
                following["verb",][verb] += total
                following["verb", subject][verb] += total
                for context in (("object",), ("object", verb), ("object", verb, subject)):
                    following[context].update(objects)
        self._contexts = {context: (words, words.total()) for context, words in following.items()}

    def log_prob(self, word: str, role: str, *given: str) -> float:
        """For a "subject"; a "verb", given the subject; or an "object", given the verb and the subject."""
        context, probability = (role, *given), 1 / VOCABULARY_SIZE
        for length in range(1, len(context) + 1):
            if context[:length] in self._contexts:
                words, total = self._contexts[context[:length]]
                # The more different words a context has met, the more it leaves to the shorter context.
                probability = (words.get(word, 0) + len(words) * probability) / (total + len(words))
        return math.log(probability)
