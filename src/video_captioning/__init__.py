"""Video captioning for transformers. Importing the package registers `pipeline("video-captioning")`."""

import logging

from .startup import paused_garbage_collection

with paused_garbage_collection():
    from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor
    from transformers.pipelines import PIPELINE_REGISTRY

    from .bundled import BUNDLED_MODEL
    from .configuration_video_captioning import VideoCaptioningConfig
    from .model.hub_options import AutoModelForVideoCaptioning
    from .modeling_video_captioning import VideoCaptioningModel
    from .pipeline_video_captioning import VideoCaptioningPipeline
    from .processing_video_captioning import VideoCaptioningProcessor
    from .reader import VideoError
    from .search.index import VideoIndex
    from .text.chapters import to_chapters
    from .text.subtitles import to_srt, to_vtt

__all__ = [
    "BUNDLED_MODEL",
    "VideoCaptioningConfig",
    "VideoCaptioningModel",
    "VideoCaptioningPipeline",
    "VideoCaptioningProcessor",
    "VideoError",
    "VideoIndex",
    "to_chapters",
    "to_srt",
    "to_vtt",
]

AutoConfig.register(VideoCaptioningConfig.model_type, VideoCaptioningConfig)
AutoModelForImageTextToText.register(VideoCaptioningConfig, VideoCaptioningModel)
AutoProcessor.register(VideoCaptioningConfig, VideoCaptioningProcessor)
PIPELINE_REGISTRY.register_pipeline(
    "video-captioning",
    pipeline_class=VideoCaptioningPipeline,
    pt_model=AutoModelForVideoCaptioning,
    default={"model": (BUNDLED_MODEL, "main")},
    type="video",
)
# transformers warns that a default model may change under its users. Ours changes only with the package.
logging.getLogger("transformers.pipelines").addFilter(
    lambda record: f"defaulted to {BUNDLED_MODEL}" not in record.getMessage()
)
