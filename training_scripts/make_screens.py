"""Draw blank screens, slides and terminals with captions, so that the model sees that some videos show nobody."""

import argparse
import json
import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SIZE = (640, 360)
COLOURS = {
    "black": (0, 0, 0),
    "white": (255, 255, 255),
    "gray": (128, 128, 128),
    "blue": (10, 30, 220),
    "green": (10, 190, 40),
    "red": (220, 15, 15),
}
WORDS = (
    "annual overview results method growth summary agenda project customer market quality design review budget "
    "process next steps key points team goals analysis chapter lesson introduction questions the of and for our"
)
CODE_LINES = ("$ ls -la /{}", "def {}(self):", "    return {}[0]", "import {}", "for item in {}:", "$ git add {}.py")

Screen = tuple[Image.Image, list[str]]


def phrase(rng: random.Random, fewest: int, most: int) -> str:
    return " ".join(rng.choices(WORDS.split(), k=rng.randint(fewest, most))).capitalize()


def blank(rng: random.Random) -> Screen:
    name = rng.choice(["black", "black", "white", *COLOURS])
    grain = np.random.default_rng(rng.getrandbits(32)).normal(0, rng.choice([0, 0, 1, 4]), (SIZE[1], SIZE[0], 1))
    pixels = np.array(COLOURS[name]) + rng.choice([0, rng.randint(-16, 16)]) + grain
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), [f"a blank {name} screen is shown"]


def slide(rng: random.Random) -> Screen:
    name = rng.choice(["white", "white", "white", "black", "blue"])
    image = Image.new("RGB", SIZE, COLOURS[name])
    draw, ink = ImageDraw.Draw(image), "black" if name == "white" else "white"
    if rng.random() < 0.3:
        font = ImageFont.load_default(rng.randint(28, 48))
        draw.text((SIZE[0] / 2, SIZE[1] / 2), phrase(rng, 1, 3), ink, font, anchor="mm")
        return image, [f"a title is shown on a {name} background"]
    if rng.random() < 0.5:
        draw.rectangle((0, 0, SIZE[0], 70), tuple(rng.randint(90, 200) for _ in range(3)))
    draw.text((30, 18), phrase(rng, 1, 4), ink, ImageFont.load_default(rng.randint(26, 36)))
    font = ImageFont.load_default(rng.randint(16, 24))
    for line in range(rng.randint(2, 6)):
        draw.text((50, 95 + 42 * line), f"- {phrase(rng, 2, 7)}", ink, font)
    return image, ["a presentation slide with text is shown", f"a slide shows text on a {name} background"]


def terminal(rng: random.Random) -> Screen:
    paper, ink = rng.choice([("black", "lime"), ("#202028", "white"), ("#300a24", "white"), ("white", "navy")])
    image = Image.new("RGB", SIZE, paper)
    draw, height = ImageDraw.Draw(image), rng.randint(13, 20)
    draw.rectangle((0, 0, SIZE[0], 18), "gray")
    for line in range(rng.randint(8, 330 // height)):
        text = rng.choice(CODE_LINES).format(phrase(rng, 1, 5).lower().replace(" ", "_"))
        draw.text((8, 24 + height * line), text, ink, ImageFont.load_default(height - 3))
    return image, ["lines of code are shown on a computer screen"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the pictures and their metadata.jsonl")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True)
    rng = random.Random(0)
    kinds = [blank] * 45 + [slide] * 40 + [terminal] * 15
    with (folder / "metadata.jsonl").open("w", encoding="utf-8") as metadata:
        for index, kind in enumerate(kinds):
            image, captions = kind(rng)
            image.save(folder / f"{index}.png")
            print(json.dumps({"file_name": f"{index}.png", "captions": captions}), file=metadata)


if __name__ == "__main__":
    main()
