import pytest

from video_captioning.metrics.chair import measure, named_objects


@pytest.mark.parametrize(
    ("caption", "labels"),
    [
        ("Two women eat hot dogs beside a dog.", ["person", "hot dog", "dog"]),
        ("A baby elephant at the train station.", ["elephant"]),
        ("An orange cat and a Teddy-Bear.", ["cat", "teddy bear"]),
        ("A scatter of cartoons.", []),
    ],
)
def test_names_become_coco_labels(caption, labels):
    assert named_objects(caption) == labels


def test_an_object_is_invented_if_no_box_or_reference_has_it():
    predictions = ["A man and a dog on a couch.", "A cat.", "A sunset."]
    scores = measure(predictions, [["A sofa."], ["A pet."], ["The sky."]], [["person"], ["cat"], []])
    assert scores["chair_i"].value == pytest.approx(100 / 4)
    assert scores["chair_s"].value == pytest.approx(100 / 3)


def test_captions_without_objects_invent_none():
    assert measure(["A sunset."], [["The sky."]], [[]])["chair_i"].value == 0
