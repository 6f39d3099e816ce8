"""The control tokens that follow the decoder's vocabulary. Their order is part of the checkpoint format."""

IGNORED_LABEL = -100
VIDEO_TOKEN = "<|video|>"

STYLES = ("detailed", "concise")
DEFAULT_STYLE = "detailed"
# Training only: text that teaches words and grammar without shaping either public style.
PLAIN_STYLE = "plain"


def style_token(style: str) -> str:
    return f"<|{style}|>"


# Tokens after the styles are reserved, so that timed, spoken or guided training keeps the checkpoint's shape.
CONTROL_TOKENS = (
    VIDEO_TOKEN,
    *(style_token(style) for style in (*STYLES, PLAIN_STYLE)),
    *(f"<|{marker}|>" for marker in ("events", "paragraph", "transcript", "denoise", "speech", "triplet", "context")),
    *(f"<|reserved_{index}|>" for index in range(17)),
    *(f"<|mask_{index}|>" for index in range(32)),
    *(f"<|time_{index}|>" for index in range(100)),
)
