import io
from itertools import combinations, pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from media import write_video
from tiny import colour_frames
from torch.nn.functional import adaptive_avg_pool2d, normalize

from video_captioning import progress
from video_captioning.events import scanning
from video_captioning.events.merging import check_event_limits
from video_captioning.events.narration import BATCH_EVENTS, Event, narrate, narrate_events
from video_captioning.events.proposals import change_points, propose_spans
from video_captioning.events.scanning import Scan, scan
from video_captioning.generation.writing import Caption
from video_captioning.model import boundaries
from video_captioning.model.features import EncodedFrames
from video_captioning.processing_video_captioning import VideoCaptioningProcessor
from video_captioning.reader import open_video


def scan_colours(video, **options):
    """Scan with an encoder that embeds a frame as its mean colour."""

    def encode(pixels):
        colours = normalize(adaptive_avg_pool2d(pixels, 1).flatten(1), dim=-1)
        return EncodedFrames(colours, colours[:, None])

    processor = SimpleNamespace(image_size=32, to_pixels=VideoCaptioningProcessor.to_pixels)
    with open_video(video) as opened:
        return scan(SimpleNamespace(encode=encode), processor, opened, **options)


def scan_of(shots, shared=0.0, noise=0.2):
    """A scan of (view, seconds) shots. Views are unrelated, but for a `shared` background of that weight."""
    generator = torch.Generator().manual_seed(0)
    views = torch.tensor([view for view, seconds in shots for _ in range(seconds)])
    looks = torch.randn(int(views.max()) + 2, 128, generator=generator)
    frames = looks[views] + shared * looks[-1] + noise * torch.randn(len(views), 128, generator=generator)
    frames, steps = normalize(frames, dim=-1), np.arange(len(views))
    return Scan(steps + 0.5, np.arange(len(views) + 1.0), EncodedFrames(frames, frames[:, None]), steps + 0.5, steps)


def by_start(spans):
    return [Caption(f"Part {start:g} to {end:g} plays.", 0.5) for start, end in spans]


def spans_of(narration):
    return [(event.start, event.end) for event in narration.events]


def test_cuts_are_placed_finer_than_the_grid(tmp_path):
    frames = np.concatenate([colour_frames("red", 33), colour_frames("green", 54), colour_frames("blue", 33)])
    scanned = scan_colours(write_video(tmp_path / "cuts.mp4", frames))
    assert len(scanned.frames) == 12 and len(scanned.encoded) == 3
    assert np.allclose(propose_spans(scanned), [(0, 3.3), (3.3, 8.7), (8.7, 12)], atol=0.11)
    encoded, times = scanned.span(3.3, 8.7, num_frames=4)
    assert encoded.frames.argmax(dim=1).tolist() == [1] and 3.3 <= times[0] < 8.7


@pytest.mark.parametrize(("start", "sound_seconds", "cut"), [(0, 0, 7.0), (5000, 0, 7.0), (2000, 12, 9.0)])
def test_times_are_a_players_with_a_variable_rate_or_a_late_start(tmp_path, start, sound_seconds, cut):
    frames = np.concatenate([colour_frames("red", 7), colour_frames("blue", 40)])
    times = [start + time for time in (*range(0, 7000, 1000), *range(7000, 11000, 100))]
    path = write_video(tmp_path / "uneven.mkv", frames, milliseconds=times, sound_seconds=sound_seconds)
    narration = narrate(scan_colours(path), by_start)
    assert np.allclose(spans_of(narration), [(0, cut), (cut, cut + 4)], atol=0.05)


def test_a_long_video_keeps_to_the_encoders_budget_and_to_its_cuts():
    generator = np.random.default_rng(0)
    shots = [colour_frames(name, count) for name, count in (("red", 130), ("green", 7), ("blue", 163))]
    scanned = scan_colours(np.concatenate(shots) + generator.integers(0, 30, (300, 1, 1, 3), np.uint8))
    assert len(scanned.encoded) <= scanning.BASE_FRAMES + 5 * scanning.FRAMES_PER_MINUTE
    assert spans_of(narrate(scanned, by_start)) == [(0, 130), (130, 137), (137, 300)]


def test_a_lower_budget_still_covers_the_video():
    frames = np.random.default_rng(0).integers(0, 256, (250, 1, 1, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    assert len(scan_colours(frames[:30], max_frames=5).encoded) == 5
    scanned = scan_colours(frames, max_frames=1)
    assert len(scanned.encoded) == 3 and len(scanned.frames) == 250


def test_a_still_image_is_one_event():
    narration = narrate(scan_colours(colour_frames("red", 1)), by_start)
    assert spans_of(narration) == [(0, 0.04)] and narration.paragraph == narration.events[0].text


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "is_progress_bar_enabled", lambda: True)
    scan_colours(colour_frames("red"))
    assert ("Watching" in screen.getvalue()) == terminal


@given(st.integers(0, 1000), st.integers(1, 6), st.floats(0.1, 5))
def test_the_search_finds_the_best_partition(seed, count, penalty):
    generator = np.random.default_rng(seed)
    embeds, weights = generator.normal(size=(count, 3)), generator.uniform(0.5, 3, count)
    penalties = penalty * generator.uniform(0.5, 2, count - 1)

    def cost(points):
        parts = zip(np.split(embeds, points), np.split(weights, points), strict=True)
        scatter = sum(mass @ np.square(part - np.average(part, 0, mass)).sum(axis=1) for part, mass in parts)
        return scatter + sum(penalties[point - 1] for point in points)

    best = min(cost(list(points)) for size in range(count) for points in combinations(range(1, count), size))
    assert cost(change_points(embeds, weights, penalties)) == pytest.approx(best)


def test_a_change_inside_one_shot_counts_in_a_short_video_but_not_in_an_hour():
    assert spans_of(narrate(scan_of([(0, 12), (1, 18)], shared=2.5), by_start)) == [(0, 12), (12, 30)]
    assert spans_of(narrate(scan_of([(view, 60) for view in range(60)], shared=2.5), by_start)) == [(0, 3600)]


def test_an_hour_that_cuts_between_two_cameras_is_a_few_events():
    assert len(narrate(scan_of([(0, 20), (1, 10)] * 120), by_start).events) <= 3


def test_an_hour_of_different_scenes_keeps_them_and_is_captioned_in_batches():
    batches = []
    narration = narrate(scan_of([(view, 18) for view in range(200)]), lambda s: batches.append(s) or by_start(s))
    assert len(narration.events) == 200
    assert max(map(len, batches)) == BATCH_EVENTS


def test_neighbours_with_the_same_caption_merge():
    texts = {0: "A man talks.", 5: "A man is talking and talking.", 15: "A dog runs."}
    narration = narrate(scan_of([(0, 5), (1, 10), (2, 5)]), lambda spans: [Caption(texts[s], 0.5) for s, _ in spans])
    assert narration.events == [Event(0, 15, "A man is talking.", 0.5), Event(15, 20, "A dog runs.", 0.5)]


@pytest.mark.parametrize(("shared", "summarised"), [(0, False), (1, True)])
def test_unrelated_scenes_get_no_summary(shared, summarised):
    paragraph = narrate(scan_of([(0, 10), (1, 10), (2, 10)], shared), by_start).paragraph
    assert paragraph.startswith("Part 0 to 30 plays." if summarised else "Part 0 to 10 plays.")


@pytest.mark.parametrize(("logit", "count"), [(-9.0, 2), (9.0, 3)])
def test_the_head_decides_a_doubtful_boundary(logit, count):
    spans = propose_spans(scan_of([(0, 20), (1, 20), (2, 2)]), lambda frames: torch.full((41,), logit))
    assert len(spans) == count


def test_the_head_gives_the_same_logits_in_batches(monkeypatch):
    head, frames = boundaries.BoundaryHead(), scan_of([(0, 20), (1, 20)]).frames
    whole = head(frames)
    monkeypatch.setattr(boundaries, "BATCH_GAPS", 7)
    torch.testing.assert_close(head(frames), whole)


SHOTS = st.lists(st.tuples(st.integers(0, 5), st.integers(2, 12)), min_size=1, max_size=10)


@given(SHOTS, st.floats(0, 40), st.none() | st.integers(1, 6))
def test_events_cover_the_video_in_order_within_the_limits(shots, shortest, most):
    scanned = scan_of(shots)
    spans = spans_of(narrate(scanned, by_start, min_event_duration=shortest, max_events=most))
    assert spans[0][0] == 0 and spans[-1][1] == scanned.duration
    assert all(before[1] == after[0] for before, after in pairwise(spans))
    assert all(end - start >= min(shortest, scanned.duration) for start, end in spans)
    assert len(spans) <= (most or len(spans))


def test_captioned_events_merge_but_keep_their_gaps():
    scanned = scan_of([(0, 10), (1, 10), (2, 10)])
    events = [Event(0, 3, "A.", 0.2), Event(3, 10, "Cats play.", 0.4), Event(22, 29, "Cats play.", 0.6)]
    assert narrate_events(scanned, events, by_start).events == [Event(0, 10, "Cats play.", 0.4), events[2]]
    assert spans_of(narrate_events(scanned, events, by_start, max_events=1)) == [(0, 29)]
    assert spans_of(narrate_events(scanned, [], by_start)) == [(0, 30)]


@pytest.mark.parametrize(
    ("name", "value"),
    [("min_event_duration", value) for value in (-1, float("nan"), float("inf"), "5", True)]
    + [("max_events", value) for value in (0, 2.5, "3", True)],
)
def test_bad_limits_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        check_event_limits(**{name: value})
