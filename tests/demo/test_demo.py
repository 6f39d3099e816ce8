"""The demo through its API and in a real headless Chromium."""

import json
import os
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import numpy as np
import pytest
import safehttpx
from gradio import processing_utils
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from media import numbered_frames, write_sound, write_video
from playwright.sync_api import expect, sync_playwright
from tiny import CAPTIONS, COLOURS, colour_frames
from tiny_llm import save_smolvlm
from transformers import pipeline

from video_captioning.cli.main import main
from video_captioning.demo import markup
from video_captioning.demo.limits import Limits
from video_captioning.demo.playback import make_playback
from video_captioning.demo.server import serving
from video_captioning.demo.storage import sweep
from video_captioning.progress import progress_bar
from video_captioning.reader import open_video, read_video

LIMITS = Limits(megabytes=1, seconds=30)
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
CHROMIUM_FLAGS = ["--disable-gpu", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
PATIENCE_MILLISECONDS = 120_000
SHOWN_CUE = (
    "text => [...document.querySelector('.player video').textTracks[0].activeCues].some(cue => cue.text == text)"
)
# On a busy machine, a recording of a fixed time can be empty.
COUNT_RECORDED_PARTS = """() => {
  const start = MediaRecorder.prototype.start;
  MediaRecorder.prototype.start = function (...options) {
    Object.assign(window, { recorder: this, recordedParts: 0 });
    this.addEventListener("dataavailable", ({ data }) => (window.recordedParts += data.size > 0));
    start.apply(this, options);
  };
}"""


@pytest.fixture(scope="module")
def demo(captioner):
    with serving(captioner, LIMITS) as page:
        yield page
    assert not Path(page.GRADIO_CACHE).exists()


@pytest.fixture(scope="module")
def client(demo):
    client = Client(demo.local_url, verbose=False, analytics_enabled=False)
    yield client
    client.close()


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """Red, green and blue, for five seconds each."""
    frames = np.concatenate([colour_frames(name, 10) for name in COLOURS])
    return write_video(tmp_path_factory.mktemp("story") / "story.mp4", frames, fps=2)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)


@pytest.fixture
def visit(browser, demo):
    """Opens the page as a new visitor, who must never be sent to another host."""
    pages, requests = [], []

    def open_page():
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(demo.local_url)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not [url for url in requests if not url.startswith((demo.local_url, "blob:", "data:"))]


def describe(page, path=None):
    if path:
        if page.locator("#upload video").count():
            page.locator("#upload").get_by_label("Clear").click()
        page.locator("#upload input[type=file]").set_input_files(path)
    page.locator("#upload video[src*='file=']").wait_for(state="attached")
    page.get_by_role("button", name="Describe").click()


def test_it_listens_on_localhost_without_analytics(demo):
    assert demo.server_name == "127.0.0.1"
    assert not demo.analytics_enabled
    assert Path(demo.GRADIO_CACHE).stat().st_mode & 0o077 == 0


def test_callers_at_once_each_get_their_own_caption(client, clips):
    assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/caption"]
    with ThreadPoolExecutor() as pool:
        results = pool.map(
            lambda name: client.predict(handle_file(clips / f"{name}.mp4"), api_name="/caption"), COLOURS
        )
    for result, caption in zip(results, CAPTIONS.values(), strict=True):
        assert result["generated_text"] == result["chunks"][0]["text"] == caption
        assert caption in result["vtt"]
        assert caption in result["srt"]


def test_bad_uploads_get_plain_errors_without_the_servers_folders(demo, client, story, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    (tmp_path / "playlist.mp4").write_text(f"ffconcat version 1.0\nfile '{story}'\n")
    (tmp_path / "cut.mp4").write_bytes(story.read_bytes()[:900])
    write_sound(tmp_path / "sound.mp4")
    write_video(tmp_path / "long.mp4", colour_frames("red", 31), fps=1)
    write_video(tmp_path / "wide.mp4", np.zeros((1, 16, 4100, 3), np.uint8))
    for name, cause in {
        "notes": "not a video",
        "playlist": "not a video",
        "cut": "cut off",
        "sound": "no video stream",
        "long": "lasts 31 seconds, and this page takes 30",
        "wide": "it is 4100x16",
    }.items():
        with pytest.raises(AppError, match=f"Cannot read {name}.mp4: .*{cause}") as raised:
            client.predict(handle_file(tmp_path / f"{name}.mp4"), api_name="/caption")
        assert demo.GRADIO_CACHE not in str(raised.value)


def call(demo, *data):
    """The reply to a request that no client has tidied."""
    event = httpx.post(f"{demo.local_api_url}call/caption", json={"data": data}).json()["event_id"]
    return httpx.get(f"{demo.local_api_url}call/caption/{event}", timeout=60).text


class Recorder(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def recorder(monkeypatch):
    """A server that notes each request. Gradio takes it for a public one, as it would otherwise refuse loopback."""

    async def own_addresses(hostname):
        return ["127.0.0.1"]

    monkeypatch.setattr(safehttpx, "async_resolve_public_ips", own_addresses)
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_it_fetches_no_url_that_a_visitor_names(demo, client, recorder, tmp_path):
    url = f"http://127.0.0.1:{recorder.server_port}/clip.mp4"
    with pytest.raises(AppError, match="does not fetch URLs"):
        client.predict(handle_file(url), api_name="/caption")
    for data in ((url, "concise"), ({"path": url}, "concise"), (None, handle_file(url)), (None, [handle_file(url)])):
        assert "event: error" in call(demo, *data)
    for route in (f"file={url}", f"file/{url}", f"proxy={url}", "process_recording", "deep_link?session_hash=a"):
        assert httpx.get(f"{demo.local_api_url}{route}").text == "This page does not offer that."
    for playlist in (f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n", f"ffconcat version 1.0\nfile {url}\n"):
        (tmp_path / "playlist.m3u8").write_text(playlist)
        with pytest.raises(AppError, match="not a video"):
            client.predict(handle_file(tmp_path / "playlist.m3u8"), api_name="/caption")
    assert recorder.requests == []

    processing_utils.ssrf_protected_download(url, str(tmp_path))  # what Gradio does when nothing stops it
    assert recorder.requests == ["/clip.mp4"]


def test_uploads_are_deleted_in_time_even_those_refused_for_their_size(captioner, story):
    with serving(captioner, Limits(megabytes=1, file_lifetime_seconds=1)) as page:
        folder = Path(page.GRADIO_CACHE)
        examples = set(folder.rglob("*"))
        for content, status in ((story.read_bytes(), 200), (bytes(2_000_000), 413)):
            assert httpx.post(f"{page.local_api_url}upload", files={"files": ("a.mp4", content)}).status_code == status
        deadline = time.monotonic() + PATIENCE_MILLISECONDS / 1000
        while set(folder.rglob("*")) != examples and time.monotonic() < deadline:
            time.sleep(0.1)
        assert set(folder.rglob("*")) == examples != set()


@pytest.mark.real_weights  # the bundled encoder finds the events
def test_a_video_llm_is_served_without_boxes(clips, tmp_path):
    with serving(pipeline("video-captioning", model=str(save_smolvlm(tmp_path)), device="cpu")) as page:
        reply = httpx.post(f"{page.local_api_url}upload", files={"files": ("a.mp4", (clips / "red.mp4").read_bytes())})
        reply = call(page, handle_file(reply.json()[0]), "concise")
    assert "event: complete" in reply
    assert '"chunks"' in reply
    assert '"regions"' not in reply


def test_the_command_refuses_bad_options_before_it_serves(checkpoint, capsys):
    for options, message in ((["--port", "70000"], "at most 65535"), (["--triplet", "a, b, c"], "every event")):
        assert main(["demo", "--model", checkpoint, *options]) == 1
        assert message in capsys.readouterr().err


def test_a_sweep_leaves_young_files(tmp_path):
    for name, age in (("old", 100), ("young", 0)):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - age,) * 2)
    sweep(tmp_path, age=50)
    assert [path.name for path in tmp_path.iterdir()] == ["young"]


def test_files_that_were_not_uploaded_are_neither_read_nor_listed(demo, clips):
    for file in (handle_file(clips / "red.mp4"), {"path": str(clips / "red.mp4")}):
        assert "event: error" in call(demo, file, "concise")
    for path in (clips / "red.mp4", demo.GRADIO_CACHE):
        assert httpx.get(f"{demo.local_api_url}file={path}").status_code == 403


@pytest.mark.parametrize(
    ("name", "options", "is_preview"),
    [
        ("plain.mov", {}, False),
        ("plain.webm", {}, False),
        ("old.avi", {}, True),
        ("turned.mp4", {"codec": "mpeg4", "rotation": 90}, True),
        ("broadcast.ts", {"fps": 30}, True),
        ("slides.mkv", {"fps": 1}, True),
    ],
)
def test_playback_keeps_the_picture_and_the_clock(tmp_path, name, options, is_preview):
    path = write_video(tmp_path / name, numbered_frames(13), **options)
    with open_video(path) as video:
        playback = make_playback(video, tmp_path)
    original, played = read_video(path, 3), read_video(playback.path, 3)
    assert playback.is_preview == is_preview
    assert (played.width, played.height) == (original.width, original.height)
    assert played.duration == pytest.approx(original.duration, abs=0.1)
    assert played.timestamps == pytest.approx(original.timestamps, abs=0.1)


def test_captions_and_file_names_stay_text():
    text = '<img src="x" onerror="alert(1)">'
    result = {"generated_text": text, "score": 0.5, "chunks": [{"timestamp": (0, 1), "text": text}]}
    for html in (markup.summary(result, False), markup.player(Path(text), Path(text), result["chunks"])):
        assert "<img" not in html
    assert "<img" not in markup.problem(text)


def test_two_visitors_watch_seek_and_download_their_own_results(demo, visit, story, tmp_path):
    first, second = visit(), visit()
    describe(first, story)
    describe(second, write_video(tmp_path / "old.avi", colour_frames("green", 20)))

    expect(first.locator(".events button span")).to_have_text(list(CAPTIONS.values()))
    first.locator(".events button").last.click()
    first.wait_for_function(SHOWN_CUE, arg=CAPTIONS["blue"])
    assert first.locator(".player video").evaluate("video => (video.pause(), video.currentTime)") >= 9
    first.wait_for_function("document.querySelector('.sheet img')?.naturalWidth")
    downloads = {}
    for kind in ("VTT", "SRT", "JSON"):
        with first.expect_download() as download:
            first.get_by_text(f"↓ {kind}").click()
        downloads[kind] = download.value.path().read_text("utf-8")
    assert downloads["VTT"].startswith("WEBVTT")
    assert downloads["SRT"].startswith("1\n00:00:00,000 --> ")
    assert [chunk["text"] for chunk in json.loads(downloads["JSON"])["chunks"]] == list(CAPTIONS.values())
    first.set_viewport_size({"width": 360, "height": 740})
    first.wait_for_function("document.documentElement.scrollWidth <= 360")

    expect(second.locator(".caption")).to_have_text(CAPTIONS["green"])
    expect(second.locator(".summary")).to_contain_text("silent copy")
    second.wait_for_function("document.querySelector('.player video').readyState >= 2")
    assert not second.get_by_text("not playable").count()
    assert Path(first.locator(".player video").get_attribute("src")).parent.name not in second.content()

    (tmp_path / "notes.mp4").write_text("not a video")
    describe(second, tmp_path / "notes.mp4")
    expect(second.locator(".problem")).to_contain_text("Cannot read notes.mp4: it is not a video")
    expect(second.locator(".player")).to_be_hidden()

    for upload in Path(demo.GRADIO_CACHE).rglob(story.name):
        upload.unlink()
    describe(first)
    expect(first.locator(".problem")).to_contain_text("Upload it again")
    second.locator(".gallery-item").last.click()
    expect(second.locator(".player video")).to_be_visible()


def test_a_visitor_sees_progress_and_the_next_one_waits(visit, captioner, clips, monkeypatch):
    released, narrate = threading.Event(), captioner._caption_events

    def held_up(*arguments):
        with progress_bar("Watching", 40, "s") as progress:
            progress.update(7)
            released.wait(PATIENCE_MILLISECONDS / 1000)
        return narrate(*arguments)

    monkeypatch.setattr(captioner, "_caption_events", held_up)
    first, second = visit(), visit()
    try:
        describe(first, clips / "green.mp4")
        expect(first.get_by_text("7/40")).to_be_visible()
        describe(second, clips / "blue.mp4")
        expect(second.get_by_text("queue: 1/1")).to_be_visible()
    finally:
        released.set()
    expect(first.locator(".caption")).to_have_text(CAPTIONS["green"])
    expect(second.locator(".caption")).to_have_text(CAPTIONS["blue"])


def test_mistakes_are_explained_on_a_phone(visit, tmp_path):
    page = visit()
    page.set_viewport_size({"width": 360, "height": 640})
    page.get_by_role("button", name="Describe").click()
    expect(page.locator(".problem")).to_have_text("Choose a video first.")
    expect(page.locator(".problem")).to_be_in_viewport()
    (tmp_path / "big.mp4").write_bytes(bytes(2_000_000))
    page.locator("#upload input[type=file]").set_input_files(tmp_path / "big.mp4")
    expect(page.locator(".toast-body")).to_contain_text(re.compile("size.* 1", re.IGNORECASE))


def test_a_recording_from_the_camera_is_described_and_can_be_sought(visit):
    page = visit()
    page.evaluate(COUNT_RECORDED_PARTS)
    page.locator("#upload").get_by_label("Capture from camera").click()
    page.get_by_text("Click to Access Webcam").click()
    page.get_by_label("start recording").click()
    page.wait_for_function("(window.recorder?.requestData(), window.recordedParts >= 4)", polling=250)
    page.get_by_label("start recording").click()
    describe(page)
    expect(page.locator(".caption")).to_be_visible()
    page.wait_for_function("Number.isFinite(document.querySelector('.player video').duration)")
