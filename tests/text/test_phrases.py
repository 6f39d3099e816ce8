import pytest
from hypothesis import given
from hypothesis import strategies as st

from video_captioning.text.lexicon import PACKAGED_LEXICON, read_lexicon
from video_captioning.text.phrases import find_phrases, other_words

WORDS = read_lexicon(PACKAGED_LEXICON).words
PIECES = st.sampled_from(["a", "the", "man", "dog", "red", "of", "group", "is", "and", "waves", "camera", ",", "2"])


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A man is frying shrimp in a frying pan.", ["A man", "shrimp", "a frying pan"]),
        ("A black and white dog catches a frisbee.", ["A black and white dog", "a frisbee"]),
        ("A group of people are dancing on a stage.", ["A group of people", "a stage"]),
        ("A woman waves at the camera.", ["A woman"]),
        ("A man holds a camera.", ["A man", "a camera"]),
        ("Someone is building a house.", ["Someone", "a house"]),
        ("Two men talk about politics in front of a building.", ["Two men", "a building"]),
        ("An orange cat eats an orange.", ["An orange cat", "an orange"]),
        ("A man's dog sleeps.", ["A man", "dog"]),
        ("Ein Hund läuft.", []),
        ("", []),
    ],
)
def test_phrases_name_things(caption, expected):
    assert [phrase.text for phrase in find_phrases(caption, WORDS)] == expected


def test_other_words_are_the_remaining_content():
    caption = "Two men are playing a game with a red ball."
    assert [word.text for word in other_words(caption, find_phrases(caption, WORDS))] == ["playing", "game"]


@given(st.lists(PIECES | st.text(max_size=4), max_size=14).map(" ".join))
def test_phrases_and_words_are_separate_pieces_of_the_caption(caption):
    phrases = find_phrases(caption, WORDS)
    end = 0
    for phrase in sorted([*phrases, *other_words(caption, phrases)], key=lambda phrase: phrase.start):
        assert phrase.start >= end and caption.startswith(phrase.text, phrase.start)
        end = phrase.start + len(phrase.text)
