"""CHAIR (Rohrbach et al., 2018): how often captions name a COCO object that is not in the picture."""

import re
from collections.abc import Iterable, Sequence

from .bootstrap import ClipStatistics

# COCO's 80 labels, each followed by its other names. This is not the paper's list, so scores are near its, not equal.
_LABELS = """
    person, people, man, men, woman, women, boy, girl, child, children, kid, baby, toddler, lady, guy, gentleman,
    adult, teenager, someone, player, chef, worker, skier, snowboarder, surfer, skateboarder, skater, rider, biker,
    cyclist, batter, catcher, umpire, officer, policeman, soldier, singer, reporter, student, mother, father, bride,
    groom, pedestrian, passenger, crowd, couple;
    bicycle, bike; car, automobile, van, minivan, sedan, suv, taxi, jeep; bus; truck, pickup, lorry;
    motorcycle, motorbike, motor bike, dirt bike, motor cycle, scooter, moped;
    airplane, plane, jet, aircraft, airliner, jetliner; train, locomotive, tram, train car;
    boat, ship, sailboat, canoe, kayak, yacht, ferry; traffic light, traffic signal, stop light, stoplight;
    fire hydrant, hydrant; stop sign; parking meter; bench;
    bird, duck, goose, geese, parrot, pigeon, seagull, owl, swan, eagle; cat, kitten, kitty; dog, puppy;
    horse, pony; sheep, lamb; cow, cattle, bull, calf; elephant; bear, panda; zebra; giraffe;
    backpack; umbrella; handbag, purse; tie, necktie; suitcase, luggage; frisbee; skis, ski; snowboard;
    sports ball, ball; kite; baseball bat, bat; baseball glove, mitt; skateboard, skate board; surfboard, surf board;
    tennis racket, racket, racquet; bottle; wine glass; cup, mug; fork; knife, knives; spoon; bowl;
    banana; apple; sandwich, burger, hamburger; orange; broccoli; carrot; hot dog, hotdog; pizza; donut, doughnut;
    cake, cupcake; chair, stool; couch, sofa; potted plant, houseplant; bed; dining table, table, desk; toilet, urinal,
    toilet bowl; tv, television, monitor; laptop, computer; mouse, computer mouse; remote; keyboard, computer keyboard;
    cell phone, phone, cellphone, smartphone; microwave, microwave oven; oven, stove; toaster; sink;
    refrigerator, fridge; book; clock; vase; scissors; teddy bear, teddy; hair drier, hair dryer; toothbrush
"""
_NAMES = [[name.strip() for name in entry.split(",")] for entry in _LABELS.split(";")]
LABEL_OF_NAME = {name: names[0] for names in _NAMES for name in names}
LABEL_OF_NAME |= {f"{name}s": label for name, label in LABEL_OF_NAME.items()}
LABEL_OF_NAME |= {f"{name}es": label for name, label in LABEL_OF_NAME.items() if name.endswith(("ch", "sh", "ss"))}
LABEL_OF_NAME |= {"buses": "bus", "babies": "person", "ladies": "person", "puppies": "dog", "ponies": "horse"}

# Longer names come first, so that a hot dog is no dog.
_NAME = re.compile(rf"\b(?:{'|'.join(sorted(LABEL_OF_NAME, key=len, reverse=True))})\b")
# The first word of each of these names no object of its own.
_ONLY_DESCRIBES = re.compile(
    r"\b(?:(?:baby|adult) (?=animal|bear|bird|cow|elephant|giraffe|horse|sheep|zebra)"
    r"|passenger (?=bus|jet|plane|train)|train (?=station|track)|ski (?=lift|resort|slope)"
    r"|tv (?=program|series|show)|computer (?=game|program)|couple (?=of)|orange (?!slice|(?:in|is|on|with)\b))"
)


def named_objects(caption: str) -> list[str]:
    """The COCO label of each object that a caption names, in order."""
    text = _ONLY_DESCRIBES.sub("", " ".join(caption.lower().replace("-", " ").split()))
    return [LABEL_OF_NAME[name] for name in _NAME.findall(text)]


def measure(
    predictions: Sequence[str], references: Sequence[Sequence[str]], labels: Sequence[Iterable[str]]
) -> dict[str, ClipStatistics]:
    """The percentage of named objects that are invented (`chair_i`), and of captions with one (`chair_s`).

    An object is there if it is among the picture's `labels`, or if one of its `references` names it.
    """
    counts = []
    for caption, truths, boxed in zip(predictions, references, labels, strict=True):
        present, named = set(boxed).union(*map(named_objects, truths)), named_objects(caption)
        counts.append((sum(label not in present for label in named), len(named)))
    return {
        "chair_i": ClipStatistics(counts, lambda mean: float(100 * mean[0] / mean[1]) if mean[1] else 0.0),
        "chair_s": ClipStatistics([100 * (invented > 0) for invented, _ in counts]),
    }
