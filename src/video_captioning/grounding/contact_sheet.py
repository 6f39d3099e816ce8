"""A picture of why a caption says what it does: its frames, their attention, each word's evidence and the boxes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import cycle
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from ..reader import SampledVideo
from ..text.cues import format_time
from .boxes import Evidence

WIDTH, MARGIN, GAP = 1200, 32, 16
MAX_PANELS = 6
MAX_TILES = 12  # of frames, and of words, in a panel
MAX_LINES = 3
MAX_TILE_HEIGHT = 320
TITLE, LABEL, NOTE = 28, 19, 16  # font sizes
PAPER, INK, FAINT, RULE = "#14171c", "#f2f4f7", "#9aa3b0", "#303641"
# One for each box. Words without a box are plain.
COLOURS = ("#ffc247", "#4fd1ff", "#ff7eb6", "#7ee787", "#b99cff", "#ff9159")
SHADE = 0.3  # the brightness of a frame where it shows nothing of a word
TINT = 0.4  # and the share of the word's colour where it shows most
MIN_CELL = 150  # leaves room for a label under a narrow frame

type Colours = dict[int, str]  # by where a phrase starts in the caption
type Tile = tuple[Image.Image, str, float, str]  # a picture, its label, a share from 0 to 1 and a colour


@dataclass(frozen=True)
class Panel:
    """One caption and what it rests on."""

    caption: str
    note: str
    video: SampledVideo  # the frames that the caption was written from
    attention: Sequence[float]  # each one's share
    searched: SampledVideo  # the frames that `evidence` refers to
    evidence: Sequence[Evidence]


def draw_sheet(panels: Sequence[Panel], footer: str = "") -> Image.Image:
    """One picture of the panels, one below another."""
    fullest = max(max(len(panel.attention), len(panel.evidence)) for panel in panels)
    sheet = _Sheet(panels[0].video, columns=min(max(fullest, 4), MAX_TILES // 2))
    for number, panel in enumerate(panels):
        if number:
            sheet.add_strip(GAP * 2).line((MARGIN, GAP // 2, WIDTH - MARGIN, GAP // 2), RULE, 2)
        sheet.add_panel(panel)
    if footer:
        sheet.add_note(footer)
    return sheet.finish()


class _Sheet:
    """A picture that grows downwards, strip by strip."""

    def __init__(self, video: SampledVideo, columns: int) -> None:
        room = (WIDTH - 2 * MARGIN - (columns - 1) * GAP) // columns
        scale = min(room / video.width, MAX_TILE_HEIGHT / video.height)
        self.tile = max(round(video.width * scale), 1), max(round(video.height * scale), 1)
        self.columns, self.cell = columns, max(self.tile[0], MIN_CELL)
        self.scale = self.tile[0] / video.width, self.tile[1] / video.height
        self.strips: list[Image.Image] = []
        self.add_strip(MARGIN - GAP // 2)

    def add_strip(self, height: int) -> ImageDraw.ImageDraw:
        self.strips.append(Image.new("RGB", (WIDTH, height), PAPER))
        return ImageDraw.Draw(self.strips[-1])

    def add_note(self, text: str) -> None:
        self.add_strip(NOTE + 14).text((MARGIN, 2), text, FAINT, _font(NOTE))

    def add_panel(self, panel: Panel) -> None:
        boxed = [evidence for evidence in panel.evidence if evidence.grounded]
        colours = {evidence.phrase.start: colour for evidence, colour in zip(boxed, cycle(COLOURS))}
        self._add_caption(panel, colours)
        self.add_note(panel.note)
        self.add_strip(GAP // 2)

        frames = _highest(panel.attention)
        self.add_note(f"Frames, with their share of the attention{_shown(frames, panel.attention)}")
        tiles = []
        for frame in frames:
            time, share = panel.video.timestamps[frame], panel.attention[frame]
            here = [evidence for evidence in boxed if panel.searched.timestamps[evidence.frame] == time]
            picture = self._with_boxes(self._resized(panel.video, frame), here, colours)
            tiles.append((picture, format_time(time, tenths=True), share, INK))
        self._add_tiles(tiles)

        if words := _highest([bool(evidence.grounded) + evidence.score for evidence in panel.evidence]):
            self.add_note(f"Evidence for each word, with its score{_shown(words, panel.evidence)}")
            self._add_tiles([self._word_tile(panel, panel.evidence[word], colours) for word in words])

    def finish(self) -> Image.Image:
        self.add_strip(MARGIN - GAP)
        return Image.fromarray(np.vstack([np.asarray(strip) for strip in self.strips]))

    def _add_caption(self, panel: Panel, colours: Colours) -> None:
        """Wrap the caption, with each boxed phrase in the colour of its box."""
        inks = [INK] * len(panel.caption)
        for phrase in (evidence.phrase for evidence in panel.evidence):
            inks[phrase.start : phrase.start + len(phrase.text)] = [colours.get(phrase.start, INK)] * len(phrase.text)
        font, lines, left = _font(TITLE), 1, float(MARGIN)
        draw = self.add_strip(TITLE + 12)
        for word in re.finditer(r"\S+", panel.caption):
            text = _fitted(word[0], TITLE, WIDTH - 2 * MARGIN)
            if left + font.getlength(text) > WIDTH - MARGIN:
                if lines == MAX_LINES:
                    draw.text((left, 0), "...", INK, font)
                    return
                draw, lines, left = self.add_strip(TITLE + 12), lines + 1, MARGIN
            draw.text((left, 0), text, inks[word.start()], font)
            left += font.getlength(f"{text} ")

    def _word_tile(self, panel: Panel, evidence: Evidence, colours: Colours) -> Tile:
        """The word's frame, lit and tinted where the evidence lies."""
        colour = colours.get(evidence.phrase.start, INK)
        pixels = np.asarray(self._resized(panel.searched, evidence.frame), np.float32)
        heat = Image.fromarray(evidence.heat.numpy()).resize(self.tile, Image.Resampling.BICUBIC)
        light = np.asarray(heat).clip(0, 1)[..., None] ** 2 * min(2 * evidence.score, 1)
        tinted = (1 - TINT) * pixels + TINT * np.array(ImageColor.getrgb(colour))
        lit = Image.fromarray((light * tinted + (1 - light) * SHADE * pixels).astype(np.uint8))
        return self._with_boxes(lit, [evidence], colours), evidence.phrase.text, evidence.score, colour

    def _add_tiles(self, tiles: Sequence[Tile]) -> None:
        """Draw each picture above a bar, a label and the bar's value."""
        for number, (picture, label, share, colour) in enumerate(tiles):
            if number % self.columns == 0:
                draw = self.add_strip(picture.height + LABEL + 20 + GAP)
            left, top = MARGIN + number % self.columns * (self.cell + GAP), picture.height + 6
            right = left + self.cell - 1
            self.strips[-1].paste(picture, (left + (self.cell - picture.width) // 2, 0))
            draw.rectangle((left, top, right, top + 4), RULE)
            draw.rectangle((left, top, left + round(share * (self.cell - 1)), top + 4), colour)
            baseline, value = top + 10 + LABEL, f"{share:.0%}"
            room = self.cell - _font(NOTE).getlength(f" {value}")
            draw.text((left, baseline), _fitted(label, LABEL, room), colour, _font(LABEL), "ls")
            draw.text((right, baseline), value, FAINT, _font(NOTE), "rs")

    def _resized(self, video: SampledVideo, frame: int) -> Image.Image:
        return Image.fromarray(video.frames[frame]).resize(self.tile, Image.Resampling.LANCZOS)

    def _with_boxes(self, picture: Image.Image, found: Sequence[Evidence], colours: Colours) -> Image.Image:
        draw, (across, down) = ImageDraw.Draw(picture), self.scale
        for evidence in found:
            if evidence.grounded:
                box = evidence.grounded.box
                left, top = box.xmin * across, box.ymin * down
                corners = left, top, max(box.xmax * across - 1, left), max(box.ymax * down - 1, top)
                draw.rectangle(corners, outline=colours[evidence.phrase.start], width=3)
        return picture


def _highest(values: Sequence[float]) -> list[int]:
    """The places of as many of the highest values as a panel has room for, in order."""
    return sorted(sorted(range(len(values)), key=lambda place: -values[place])[:MAX_TILES])


def _shown(some: Sequence[Any], whole: Sequence[Any]) -> str:
    return f" (the top {len(some)} of {len(whole)})" if len(some) < len(whole) else ""


def _fitted(text: str, size: int, width: float) -> str:
    shown = text
    while text and _font(size).getlength(shown) > width:
        text = text[:-1]
        shown = f"{text.rstrip()}..."
    return shown


@cache
def _font(size: int) -> Any:
    """Pillow's own font, so that the sheet looks the same on every system."""
    return ImageFont.load_default(size)
