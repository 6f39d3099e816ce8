"""Our generation and training steps, and the plain ones that benchmarks/speed.py times beside them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear
from torch.nn.utils.rnn import pad_sequence

from video_captioning.model.cheap_layers import share_weights
from video_captioning.model.features import EncodedFrames
from video_captioning.tokens import DEFAULT_STYLE, IGNORED_LABEL
from video_captioning.training.examples import Example, Target
from video_captioning.training.packing import Packer

type Steps = dict[str, Callable[[], Any]]
CAPTIONS_PER_VIDEO = 5  # the recipes' default


def generation_steps(captioner: Any, videos: Sequence[Any]) -> Steps:
    """Each captions the same fused videos one at a time, with the model's own search settings."""
    twin, prompt = captioner.backend.model, captioner.processor.prompts([DEFAULT_STYLE]).to(captioner.device)
    features = [twin.fuse_videos([encoded]) for encoded in _encode(captioner, videos)]
    whole, cut = share_weights(captioner.model), share_weights(captioner.model)
    # Every token is scored, and the bias keeps the words the same.
    bias = whole.vocabulary.output_bias.masked_fill(~whole.vocabulary.speakable, -torch.inf)
    whole.vocabulary.output_bias = torch.nn.Parameter(bias, requires_grad=False)
    whole.vocabulary.speakable = torch.ones_like(whole.vocabulary.speakable)
    for model in (whole, cut):
        model.vocabulary.fixed_rows = model.vocabulary.output_rows(model.get_input_embeddings())

    def write(model: Any, **options: Any) -> list[Tensor]:
        return [model.generate(**prompt, video_features=video, **options) for video in features]

    stock = {"return_dict_in_generate": True}  # only the loops of transformers give this
    return {
        "Stock `generate`, float32, whole vocabulary": partial(write, whole, **stock),
        "With the cut output head": partial(write, cut, **stock),
        "With our search too (`quantize=False`)": partial(write, captioner.model),
        "Default": partial(write, twin),
    }


def training_steps(captioner: Any, folder: Path, references: Mapping[str, Sequence[str]]) -> tuple[int, Steps]:
    """The number of captions in a step, and steps that learn them: batching, loss, gradients and AdamW."""
    model, processor, device = captioner.model, captioner.processor, captioner.device
    examples = [
        Example(seen.frames.cpu(), seen.regions.cpu(), [Target(DEFAULT_STYLE, text) for text in texts], texts)
        for seen, texts in zip(
            _encode(captioner, [folder / name for name in references]),
            [texts[:CAPTIONS_PER_VIDEO] for texts in references.values()],
            strict=True,
        )
    ]
    packer, optimizer = Packer(model, processor), torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)

    def on_device(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: tensor.to(device) for name, tensor in tensors.items()}

    def padded_loss() -> Tensor:
        """A row and a prefix for each caption, and the whole vocabulary scored at every place after the prefix."""
        video = model.fuse(**on_device(packer.stack_videos([one for one in examples for _ in one.targets])))
        ids = processor.target_ids([target.text for one in examples for target in one.targets])
        labels = pad_sequence([torch.tensor(row) for row in ids], True, IGNORED_LABEL).to(device)
        prompts = processor.prompts([DEFAULT_STYLE] * len(ids)).input_ids.to(device)
        input_ids = torch.cat([prompts, labels[:, :-1].clamp(min=0)], dim=1)
        hidden = model(input_ids, video_features=video, logits_to_keep=1).last_hidden_state[:, -labels.shape[1] :]
        return cross_entropy(linear(hidden, model.get_input_embeddings().weight).flatten(0, 1), labels.flatten())

    def packed_loss() -> Tensor:
        batch = packer(examples)
        return model(**on_device(batch["text"]), video_features=model.fuse(**on_device(batch["video"]))).loss

    def step(loss_of_batch: Callable[[], Tensor], in_bfloat16: bool) -> None:
        with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
            loss = loss_of_batch()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return sum(len(one.targets) for one in examples), {
        f"{layout}, {precision}": partial(step, loss, precision == "bfloat16")
        for precision in ("float32", "bfloat16")
        for layout, loss in (("Plain padded loop", padded_loss), ("Packed, as `train.py` does", packed_loss))
    }


@torch.no_grad()
def _encode(captioner: Any, videos: Sequence[Any]) -> list[EncodedFrames]:
    inputs = captioner.processor(list(videos))
    return captioner.backend.model.encode_videos(inputs["pixel_values"], inputs["frame_mask"])
