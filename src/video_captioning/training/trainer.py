"""transformers' Trainer, taught to save thin checkpoints and to validate by writing captions."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import Trainer
from transformers.utils import SAFE_WEIGHTS_NAME

from ..fast import fast_model
from ..generation.policy import DecodingPolicy
from ..generation.writing import CaptionWriter
from ..metrics.cider import cider_d
from ..model.features import EncodedFrames
from ..tokens import STYLES
from .examples import Example

HEADS_NAME = "training_heads.safetensors"
VIDEOS_PER_BATCH = 16


class CaptionTrainer(Trainer):
    """Trains a `TrainingObjective`. Each checkpoint is also a model that the pipeline loads."""

    model: Any
    data_collator: Any

    def compute_loss(self, *args: Any, **kwargs: Any) -> Any:
        # On rows this short, the CPU's fused attention takes twice as long as plain products in bfloat16.
        with sdpa_kernel(SDPBackend.MATH) if self.args.use_cpu and self.args.bf16 else nullcontext():
            return super().compute_loss(*args, **kwargs)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        if self.args.should_save:
            folder = Path(output_dir or self.args.output_dir)
            self.model.captioner.save_pretrained(folder)
            self.data_collator.processor.save_pretrained(folder)
            heads = {name: weight.data for name, weight in self.model.heads.named_parameters() if weight.requires_grad}
            save_file(heads, folder / HEADS_NAME)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        folder = Path(resume_from_checkpoint)
        self.model.captioner.load_state_dict(load_file(folder / SAFE_WEIGHTS_NAME), strict=False)
        self.model.heads.load_state_dict(load_file(folder / HEADS_NAME), strict=False)

    def _load_callback_state(self) -> None:
        super()._load_callback_state()
        # The Trainer has just taken the checkpoint's intervals for logging, saving and validation over the recipe's.
        self.state.compute_steps(self.args, self.args.max_steps)

    def _load_best_model(self) -> None:
        self._load_from_checkpoint(str(self.state.best_model_checkpoint))

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> Any:
        """Add the CIDEr-D of each style, as the pipeline writes it, to the validation loss."""
        output = super().evaluation_loop(*args, **kwargs)
        if self.model.weights.uses_decoder:
            examples = self.eval_dataset
            for style in STYLES:
                captions = [
                    caption
                    for start in range(0, len(examples), VIDEOS_PER_BATCH)
                    for caption in self._caption(examples[start : start + VIDEOS_PER_BATCH], style)
                ]
                output.metrics[f"eval_cider_{style}"] = cider_d(captions, [item.references for item in examples])
        return output

    def _caption(self, examples: Sequence[Example], style: str) -> list[str]:
        model = fast_model(self.model.captioner)
        videos = [
            EncodedFrames.of(example.frame_embeds, example.region_embeds).to(model.device) for example in examples
        ]
        policy = DecodingPolicy.resolve(model, style)
        return [best.text for best, *_ in CaptionWriter(model, self.data_collator.processor).write(videos, policy)]
