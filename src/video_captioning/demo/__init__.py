"""A Gradio page that captions uploaded videos. `video-captioning demo` and the Space both serve it."""
