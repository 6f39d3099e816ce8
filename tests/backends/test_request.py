"""Options are checked before any video is read."""

import re
from dataclasses import fields

import pytest
from tiny import colour_frames

from video_captioning.backends.request import Request


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"return_timestamp": True}, "Did you mean return_timestamps"),
        ({"return_timestamps": True, "num_beam": 2}, "Did you mean num_beams"),
        ({"xyz": 1}, r"no option xyz\.$"),
        ({"quantize": False}, r"goes to pipeline\(\)"),
        ({"prompt_lookup_num_tokens": 3}, "does not support prompt_lookup"),
        ({"prefill_chunk_size": 4}, "does not support prefill"),
        ({"token_healing": True}, "does not support token_healing"),
        ({"guidance_scale": 2.0}, "does not support guidance"),
        ({"num_beams": 0}, "num_beams must be a positive"),
        ({"num_return_sequences": "2"}, "num_return_sequences must be a positive"),
    ],
)
def test_a_bad_option_is_refused_before_the_video_is_opened(captioner, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        captioner(tmp_path / "missing.mp4", **options)


@pytest.mark.parametrize("timed", [False, True])
def test_none_stands_for_the_default(captioner, timed):
    video, unset = colour_frames("red"), dict.fromkeys(("style", "num_beams", "num_return_sequences"))
    assert captioner(video, return_timestamps=timed, **unset) == captioner(video, return_timestamps=timed)


def test_help_explains_every_option(captioner):
    explained = set(re.findall(r"^ +(\w+): ", captioner.__call__.__doc__, re.MULTILINE))
    assert {option.name for option in fields(Request)} - explained == {"generation"}
