"""`python -m video_captioning`, the form that `accelerate launch -m` and `torchrun -m` need."""

import sys

from .cli.main import main

sys.exit(main())
