"""The control tokens that follow the decoder's vocabulary. Their order is part of the checkpoint format."""

IGNORED_LABEL = -100
VIDEO_TOKEN = "<|video|>"

STYLES = ("detailed", "concise")
DEFAULT_STYLE = "detailed"
# Training only: text that teaches words and grammar without shaping either public style.
PLAIN_STYLE = "plain"

NUM_MASKS = 32
NUM_TIMES = 100


def control_token(name: str) -> str:
    return f"<|{name}|>"


# The spares let later training add a task without changing the checkpoint's shape.
CONTROL_TOKENS = (
    VIDEO_TOKEN,
    *(control_token(style) for style in (*STYLES, PLAIN_STYLE)),
    *(f"<|{marker}|>" for marker in ("events", "paragraph", "transcript", "denoise", "speech", "triplet", "context")),
    *(f"<|reserved_{index}|>" for index in range(17)),
    *(f"<|mask_{index}|>" for index in range(NUM_MASKS)),
    *(f"<|time_{index}|>" for index in range(NUM_TIMES)),
)
