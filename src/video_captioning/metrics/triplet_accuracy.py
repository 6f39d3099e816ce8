"""Binary and Wu-Palmer accuracy of subjects, verbs and objects, after Krishnamoorthy et al. (2013)."""

from collections import Counter
from collections.abc import Callable, Sequence

from .bootstrap import ClipStatistics
from .wordnet import NOUN, VERB

PARTS_OF_SPEECH = {"subject": NOUN, "verb": VERB, "object": NOUN}


def commonest_parts(triplets: Sequence[Sequence[str]]) -> tuple[str, str, str]:
    """The commonest subject, verb and object of one clip's captions. Ties go to the earlier caption.

    The object is "" only if most captions have none, or it would win wherever people name a thing differently.
    """
    subjects, verbs, objects = map(Counter, zip(*triplets, strict=True))
    if 2 * objects[""] <= len(triplets):
        del objects[""]
    return subjects.most_common(1)[0][0], verbs.most_common(1)[0][0], objects.most_common(1)[0][0]


def triplet_accuracy(
    predictions: Sequence[Sequence[str]],
    references: Sequence[Sequence[str]],
    similarity: Callable[[str, str, str], float] = lambda first, second, _: first == second,
) -> dict[str, ClipStatistics]:
    """Accuracy from 0 to 100 for "subject", "verb", "object" and "all", where a clip scores as its worst part.

    Args:
        similarity: Scores two words of one part of speech from 0 to 1, as `wu_palmer` does. By default they must
            be the same word.
    """
    scores = [
        [100 * similarity(*words) for words in zip(predicted, reference, PARTS_OF_SPEECH.values(), strict=True)]
        for predicted, reference in zip(predictions, references, strict=True)
    ]
    columns = dict(zip(PARTS_OF_SPEECH, zip(*scores, strict=True), strict=True), all=[min(row) for row in scores])
    return {name: ClipStatistics(column) for name, column in columns.items()}
