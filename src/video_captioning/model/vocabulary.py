"""The decoder's two ends: control-token embeddings going in, and a cut-down output head coming out."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear

from ..configuration_video_captioning import VideoCaptioningConfig


@dataclass(frozen=True)
class OutputRows:
    """The tokens that the head scores, in increasing order, and their embeddings and biases in float32."""

    token_ids: Tensor
    weight: Tensor
    bias: Tensor

    def score(self, hidden_states: Tensor) -> Tensor:
        return linear(hidden_states, self.weight, self.bias)

    def score_centered(self, hidden_states: Tensor) -> Tensor:
        """The scores less a constant for each position, small enough for the large product to run under autocast."""
        weight, mean = self.weight - self.weight.mean(dim=0), hidden_states.detach().float().flatten(0, -2).mean(dim=0)
        with torch.autocast(hidden_states.device.type, enabled=False):
            bias = linear(mean, weight, self.bias)
        return linear(hidden_states - mean, weight) + bias

    def column_of_token(self, vocab_size: int) -> Tensor:
        """Each token's place among the rows. Tokens that have no row get distinct places after the last."""
        columns = torch.arange(vocab_size, device=self.token_ids.device) + len(self.token_ids)
        columns[self.token_ids] = torch.arange(len(self.token_ids), device=columns.device)
        return columns


class CaptionVocabulary(nn.Module):
    """Reads every token of the decoder, but scores only those that captions use: a fifth of the work."""

    speakable: Tensor
    fixed_rows: OutputRows | None = None  # the speakable rows, kept by a model whose weights no longer change

    def __init__(self, config: VideoCaptioningConfig) -> None:
        super().__init__()
        self.first_control_id = config.video_token_id
        self.control_embeddings = nn.Embedding(config.num_control_tokens, config.text_config.hidden_size)
        self.register_buffer("speakable", torch.ones(config.vocab_size, dtype=torch.bool))
        self.output_bias = nn.Parameter(torch.zeros(config.vocab_size))
        self.evidence_gate = nn.Linear(config.text_config.hidden_size, 1)

    def embed(self, token_ids: Tensor, word_embeddings: nn.Module) -> Tensor:
        is_control = token_ids >= self.first_control_id
        embeds = word_embeddings(token_ids.masked_fill(is_control, 0))
        controls = self.control_embeddings(token_ids[is_control] - self.first_control_id)
        return embeds.index_put((is_control,), controls.to(embeds))

    def output_rows(self, word_embeddings: nn.Module, targets: Tensor | None = None) -> OutputRows:
        """The speakable tokens, with any others among `targets` so that every caption has a finite loss."""
        if self.fixed_rows and (targets is None or self.speakable[targets].all()):
            return self.fixed_rows
        scored = self.speakable if targets is None else self.speakable.index_fill(0, targets, True)
        token_ids = scored.nonzero()[:, 0]
        # Without control tokens the rows are frozen, and the backward pass skips their gradient.
        words_only = token_ids[-1] < self.first_control_id
        weight = word_embeddings(token_ids) if words_only else self.embed(token_ids, word_embeddings)
        return OutputRows(token_ids, weight.float(), self.output_bias[token_ids].float())

    def forward(self, hidden_states: Tensor, rows: OutputRows, evidence: Tensor) -> Tensor:
        """Logits over `rows`. At each position a gate decides how far to trust the video's word evidence."""
        # A sum, because a matrix-vector product's last bit depends on the alignment of weights mapped from a file.
        normed = layer_norm(hidden_states, hidden_states.shape[-1:]).float()
        gate = (normed * self.evidence_gate.weight[0]).sum(dim=-1, keepdim=True) + self.evidence_gate.bias
        device = hidden_states.device.type
        if self.training and torch.is_grad_enabled() and torch.is_autocast_enabled(device):
            logits = rows.score_centered(hidden_states)
        else:  # GPT-2's logits lie near -100, where half precision cannot tell the best words apart
            with torch.autocast(device, enabled=False):
                logits = rows.score(hidden_states.float())
        return logits.addcmul(gate, evidence)
