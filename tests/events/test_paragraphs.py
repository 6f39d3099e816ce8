import pytest
from hypothesis import given
from hypothesis import strategies as st

from video_captioning.events.paragraphs import MAX_TOLD_EVENTS, write_paragraph
from video_captioning.text.cues import Cue
from video_captioning.text.repetition import gist, split_sentences, without_repeats, words_of


def in_turn(*texts):
    return [Cue(5 * index, 5 * index + 5, text) for index, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Add water to a bowl and add water to a bowl.", "Add water to a bowl."),
        ("Add water to a bowl and add water to a pan.", "Add water to a bowl and to a pan."),
        ("A man stirs eggs in a bowl in a bowl in a bowl.", "A man stirs eggs in a bowl."),
        ("A man is singing and dancing and singing.", "A man is singing and dancing."),
        ("A man is singing and a man is dancing.", "A man is singing and dancing."),
        ("A woman in a kitchen is cooking in a kitchen.", "A woman in a kitchen is cooking."),
        (
            "A man in a blue shirt is talking to a man in a blue shirt.",
            "A man in a blue shirt is talking to another man.",
        ),
        ("A man and a man are talking.", "A man and another man are talking."),
        ("A dog runs. It barks. A dog is running.", "A dog runs. It barks."),
    ],
)
def test_repeats_inside_a_caption_are_removed(text, expected):
    assert without_repeats(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "A wheel turns faster and faster.",
        "A black and white dog chases a black and brown cat.",
        "A couple dances the cha cha.",
        "A boy waves to Dr. Lee and Mrs. Lee!",
        "<b>5 & 6</b>",
        "一个男人在做饭。",
        "",
    ],
)
def test_other_text_is_left_alone(text):
    assert without_repeats(text) == text


def test_the_gist_ignores_tense_but_not_meaning():
    assert gist("A man is cutting the bread.") == gist("a man cuts bread")
    assert gist("Kids play in a court.") == gist("Kids play on a court.")
    assert gist("A man turns on a light.") != gist("A man turns off a light.")
    assert gist("A dog chases a cat.") != gist("A cat chases a dog.")


def test_a_paragraph_goes_from_the_whole_to_the_events():
    events = in_turn("A man is chopping onions in a kitchen.", "A man is frying shrimp.", "A plate is on a table.")
    assert write_paragraph("A man is cooking in a kitchen.", events, [True, False]) == (
        "A man is cooking in a kitchen. At first, a man is chopping onions. Then he is frying shrimp. "
        "Finally, a plate is on a table."
    )


def test_a_man_in_another_scene_is_not_the_same_man():
    events = in_turn("A man is talking about cars.", "A man is talking to a woman.")
    assert write_paragraph("A man is talking.", events, [False]) == (
        "A man is talking about cars. Then there is a man talking to a woman."
    )


def test_half_of_an_outfit_is_not_dropped():
    events = in_turn("A man in a white shirt is sitting.", "A boy in a white shirt and blue jacket is standing.")
    assert "boy and blue" not in write_paragraph("", events)


def test_one_event_is_one_sentence():
    assert write_paragraph("A cat sleeps.", in_turn("A cat sleeps.")) == "A cat sleeps."
    assert write_paragraph("", in_turn("")) == ""


def test_many_events_are_told_by_their_longest_from_start_to_end():
    events = [
        Cue(10 * index, 10 * index + (9 if index == 100 else 5), f"Runner {index} waves.") for index in range(200)
    ]
    sentences = split_sentences(write_paragraph("People race.", events))
    numbers = [int(words_of(sentence)[-2]) for sentence in sentences[1:]]
    assert len(numbers) == MAX_TOLD_EVENTS
    assert numbers == sorted(numbers) and 100 in numbers and numbers[-1] > 180


CAPTIONS = st.builds(
    "{} is {}{}.".format,
    st.sampled_from(["A man", "A woman", "A man in a red shirt", "A dog"]),
    st.sampled_from(["talking", "talking about a car", "adding water to a bowl", "singing and singing"]),
    st.sampled_from(["", " in a kitchen", " and talking about a car"]),
)


@given(CAPTIONS, st.lists(CAPTIONS, min_size=1, max_size=30), st.booleans())
def test_no_phrase_is_said_twice_and_nothing_is_invented(overall, texts, same_scene):
    paragraph = write_paragraph(overall, in_turn(*texts), [same_scene] * (len(texts) - 1))
    sentences = [words_of(sentence) for sentence in split_sentences(paragraph)]
    phrases = [tuple(words[index : index + 4]) for words in sentences for index in range(len(words) - 3)]
    assert sentences and len(phrases) == len(set(phrases))
    links = "at first then next after that later afterwards further on finally there we see can be seen someone he she"
    assert set(words_of(paragraph)) <= set(words_of(" ".join([overall, *texts, links, "the another"])))
