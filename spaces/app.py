"""The demo's page, with the model that is bundled in the package."""

from transformers import pipeline

from video_captioning.demo.server import serve

serve(pipeline("video-captioning"))
