"""Any input to frames or sound. Nothing here imports torch."""

from ..limits import VideoError
from .video import OpenedVideo, SampledVideo, VideoInput, is_single_video, named_errors, open_video, read_video

__all__ = [
    "OpenedVideo",
    "SampledVideo",
    "VideoError",
    "VideoInput",
    "is_single_video",
    "named_errors",
    "open_video",
    "read_video",
]
