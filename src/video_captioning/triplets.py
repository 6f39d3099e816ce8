"""The subject, verb and object of a video."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

MAX_PART_LENGTH = 40


class Triplet(NamedTuple):
    """Lower-case lemmas. An action without an object, as in "a man dances", has the object ""."""

    subject: str
    verb: str
    object: str = ""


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
