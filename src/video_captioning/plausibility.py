"""A language model of subjects, verbs and objects, from their counts in text."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

# Smoothing ends in an even choice among this many words.
VOCABULARY_SIZE = 10_000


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
