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
        ("A man is singing and playing a guitar and singing.", "A man is singing and playing a guitar."),
        ("A man sings and a woman dances and a man sings.", "A man sings and a woman dances."),
        ("A man sings and a woman dances and dances.", "A man sings and a woman dances."),
        ("A cat on a sofa is sleeping on a sofa.", "A cat on a sofa is sleeping."),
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
        "A man sings and dances and a woman sings and dances.",
        "A man walks in. A man walks on.",
        "Cats run and jump while dogs run and jump.",
        "A boy is smiling and waving, and his mother is sitting and waving.",
        "A chef is cutting onions and peppers and frying onions and peppers.",
        "A man is holding a cooking pot and cooking.",
        "A dog jumps, then sits, then jumps.",
        "A red car passes a bus and a red car.",
        "A girl in a red shirt and a boy in a red shirt are dancing.",
        "A man sits on a chair and a woman sits on a chair.",
        "A man in a car waves to a woman in a car.",
        "A cat on a sofa watches a dog on a sofa.",
        "A baby goat chases a baby duck.",
        "A boy arrives. He waves. A man arrives. He waves.",
        "A man shows a plane. A man shows a plan.",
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


@pytest.mark.parametrize(
    "words",
    [
        *("plane plan", "cane can", "tape tap", "cape cap", "wine win", "stare star", "pine pin", "news new"),
        *("hoping hopping", "bass base", "ring red", "animal animation", "organ organization", "customer custom"),
    ],
)
def test_different_words_have_different_gists(words):
    assert len(set(gist(words))) == 2


@pytest.mark.parametrize(
    "words",
    ["plan plans planning", "slice slices slicing", "fry fries frying", "animal animals", "decorate decorating"],
)
def test_the_forms_of_a_word_have_one_gist(words):
    assert len(set(gist(words))) == 1


def test_events_that_open_alike_are_all_told():
    things = ["a dog running", "a cat sleeping", "a van parking", "a courier at the door"]
    paragraph = write_paragraph("", in_turn(*(f"The security camera footage shows {thing}." for thing in things)))
    assert len(split_sentences(paragraph)) == 4 and all(thing in paragraph for thing in things)


def test_an_event_is_not_covered_by_what_another_subject_does():
    events = in_turn("A man is talking to a woman holding a dog.", "A man is holding a dog.")
    assert len(split_sentences(write_paragraph("", events))) == 2
    events = in_turn("A young man in a red shirt is holding a dog.", "A man is holding a dog.")
    assert len(split_sentences(write_paragraph("", events))) == 1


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
def test_nothing_is_lost_or_invented(overall, texts, same_scene):
    paragraph = write_paragraph(overall, in_turn(*texts), [same_scene] * (len(texts) - 1))
    if len(texts) <= MAX_TOLD_EVENTS:
        assert set(words_of(" ".join(texts))) - {"a", "is", "and"} <= set(words_of(paragraph))
    links = "at first then next after that later afterwards further on finally there we see can be seen he she"
    assert set(words_of(paragraph)) <= set(words_of(" ".join([overall, *texts, links, "the another"])))
