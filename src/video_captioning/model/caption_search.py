"""Greedy search, sampling and beam search over only the tokens that the output head scores.

They give what the loops of `generate` give. Those work on the whole vocabulary, read a prompt once for each beam or
sample, and keep finished captions in the batch, which together cost more than this small decoder does.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, MinLengthLogitsProcessor, MinNewTokensLengthLogitsProcessor

from .vocabulary import CaptionVocabulary, OutputRows

# With any other option, such as one that names tokens or asks for each step's scores, `generate` runs its own loops.
SEARCH_OPTIONS = {
    *("num_beams", "num_return_sequences", "length_penalty", "early_stopping", "no_repeat_ngram_size"),
    *("do_sample", "temperature", "top_k", "top_p", "min_p", "typical_p"),
    *("max_new_tokens", "max_length", "min_new_tokens", "min_length"),
    *("eos_token_id", "pad_token_id", "bos_token_id", "attention_mask", "logits_processor"),
    *("use_cache", "transformers_version", "_from_model_config"),
}
NO_BEAM = -1e9


@runtime_checkable
class ColumnProcessor(Protocol):
    """A logits processor that can work on the head's own scores, which have a column for each of `rows.token_ids`."""

    def for_columns(self, token_ids: Tensor, column_of_token: Tensor) -> Any:
        """The same processor, for log probabilities over `token_ids` and `column_of_token[input_ids]` as inputs."""


def can_search(options: Mapping[str, Any], speakable: Tensor) -> bool:
    """Whether the searches here honour these options of `generate`, which include the model's defaults."""
    end, mask = options.get("eos_token_id"), options.get("attention_mask")
    return (
        all(name in SEARCH_OPTIONS for name, value in options.items() if value is not None and value is not False)
        and not (options.get("do_sample") and (options.get("num_beams") or 1) > 1)
        and all(isinstance(processor, ColumnProcessor) for processor in options.get("logits_processor") or ())
        and (mask is None or bool(mask.all()))
        and isinstance(end, int)
        and bool(speakable[end])
    )


class Decoding:
    """The decoder part way through a batch. It has `copies` slots for each prompt, and runs only the live ones.

    Attributes:
        columns: (slots, length): each slot's prompt and tokens so far, as columns of the head.
        log_probs: (slots, columns): the model's own, for each slot's next token.
    """

    def __init__(
        self, decoder: Any, vocabulary: CaptionVocabulary, rows: OutputRows, embeds: Tensor, evidence: Tensor
    ) -> None:
        self.decoder, self.vocabulary, self.rows = decoder, vocabulary, rows
        self.column_of_token = rows.column_of_token(len(vocabulary.speakable))
        self._prompt_embeds, self._evidence = embeds, evidence[:, rows.token_ids]
        self._cache: Any = None

    def start(self, input_ids: Tensor) -> None:
        """Read each prompt once. `input_ids` has each of them `copies` times."""
        self.copies = len(input_ids) // len(self._prompt_embeds)
        self.columns = self.column_of_token[input_ids]
        self._row_of_slot = torch.arange(len(input_ids), device=input_ids.device) // self.copies
        self.log_probs = self._run(self._prompt_embeds, self._evidence)[self._row_of_slot]

    def advance(self, live: Tensor, parents: Tensor, columns: Tensor) -> None:
        """Let each of the `live` slots become its parent slot with one more token."""
        grown = torch.cat([self.columns, self.columns[:, -1:]], dim=1)
        grown[live] = torch.cat([self.columns[parents], columns[:, None]], dim=1)
        rows, in_order = self._row_of_slot[parents], torch.arange(len(live), device=live.device)
        if len(rows) != self._rows_in_cache or not rows.equal(in_order):
            self._cache.reorder_cache(rows)
        self.columns, self._row_of_slot[live] = grown, in_order
        embeds = self.vocabulary.embed(self.rows.token_ids[columns, None], self.decoder.get_input_embeddings())
        self.log_probs[live] = self._run(embeds, self._evidence[live // self.copies])

    def _run(self, embeds: Tensor, evidence: Tensor) -> Tensor:
        decoded = self.decoder(inputs_embeds=embeds, cache=self._cache, use_cache=True)
        self._cache, self._rows_in_cache = decoded.cache, len(embeds)
        return self.vocabulary(decoded.last_hidden_state[:, -1], self.rows, evidence).log_softmax(dim=-1)


class GenerateOutput(NamedTuple):
    """The sequences that a search found, and how sure the model is of each."""

    sequences: Tensor  # as from `generate`
    confidence: Tensor  # the geometric mean of the model's own probabilities of each row's new tokens


class _Beam(NamedTuple):
    score: float
    columns: Tensor
    log_prob: float


@dataclass
class Search:
    """A `custom_generate` function: `generate` checks the options, builds their logits processors and calls it."""

    decoding: Decoding

    def __call__(
        self, model: Any, input_ids: Tensor, logits_processor: Any, generation_config: GenerationConfig, **kwargs: Any
    ) -> GenerateOutput:
        decoding, self.config = self.decoding, generation_config
        self.end = int(decoding.column_of_token[self.config.eos_token_id])
        self.processors = [
            processor.for_columns(decoding.rows.token_ids, decoding.column_of_token)
            if isinstance(processor, ColumnProcessor)
            else processor
            for processor in logits_processor
            if not isinstance(processor, MinLengthLogitsProcessor | MinNewTokensLengthLogitsProcessor)
        ]
        self.start = input_ids.shape[1]
        decoding.start(input_ids)
        written, log_probs = self._beams() if self.config.num_beams > 1 else self._singly()

        padding = self.config.eos_token_id if self.config.pad_token_id is None else self.config.pad_token_id
        tokens = decoding.rows.token_ids[written].where(written >= 0, padding)
        prompts = input_ids[:: decoding.copies].repeat_interleave(self.config.num_return_sequences, dim=0)
        return GenerateOutput(torch.cat([prompts, tokens], dim=1), (log_probs / (written >= 0).sum(dim=1)).exp())

    def _scores(self) -> Tensor:
        columns, scores = self.decoding.columns, self.decoding.log_probs.clone()
        if columns.shape[1] < (self.config.min_length or 0):
            scores[:, self.end] = -torch.inf
        for processor in self.processors:
            scores = processor(columns, scores)
        return scores

    def _singly(self) -> tuple[Tensor, Tensor]:
        """The new columns of each slot, padded with -1, and the sum of their log probabilities."""
        decoding, steps = self.decoding, self.config.max_length - self.start
        live = torch.arange(len(decoding.columns), device=decoding.columns.device)
        written, log_probs = live.new_full((len(live), steps), -1), decoding.log_probs.new_zeros(len(live))
        for step in range(steps):
            scores = self._scores()[live]
            chosen = _draw(scores) if self.config.do_sample else scores.argmax(dim=-1)
            written[live, step] = chosen
            log_probs[live] += decoding.log_probs[live, chosen]
            live, chosen = live[chosen != self.end], chosen[chosen != self.end]
            if not len(live) or step + 1 == steps:
                break
            decoding.advance(live, live, chosen)
        return written[:, : step + 1], log_probs

    def _beams(self) -> tuple[Tensor, Tensor]:
        decoding, width, device = self.decoding, self.config.num_beams, self.decoding.columns.device
        size, steps = len(decoding.rows.token_ids), self.config.max_length - self.start
        finished: list[list[_Beam]] = [[] for _ in range(len(decoding.columns) // width)]
        totals = [NO_BEAM if slot % width else 0.0 for slot in range(len(decoding.columns))]
        log_probs, searching = [0.0] * len(totals), list(range(len(finished)))
        for length in range(1, steps + 1):
            scores = self._scores() + torch.tensor(totals, device=device)[:, None]
            top = scores.view(len(finished), -1).topk(2 * width)  # at most `width` of them are ends
            own = decoding.log_probs.view(len(finished), -1).gather(1, top.indices).tolist()
            best, places, moves = top.values.tolist(), top.indices.tolist(), []
            for video in searching:
                running = []
                for rank, (total, place, log_prob) in enumerate(
                    zip(best[video], places[video], own[video], strict=True)
                ):
                    parent, column = video * width + place // size, place % size
                    if column != self.end and length < steps:
                        running.append((parent, column, total, log_probs[parent] + log_prob))
                    elif rank < width:
                        columns = nn.functional.pad(decoding.columns[parent, self.start :], (0, 1), value=column)
                        score = total / length**self.config.length_penalty
                        finished[video].append(_Beam(score, columns, log_probs[parent] + log_prob))
                finished[video] = sorted(finished[video], key=lambda beam: -beam.score)[:width]
                if running and self._may_improve(running[0][2], length, finished[video]):
                    moves += [(video * width + beam, *move) for beam, move in enumerate(running[:width])]
            if not moves:
                break
            for slot, _, _, total, log_prob in moves:
                totals[slot], log_probs[slot] = total, log_prob
            searching = [move[0] // width for move in moves[::width]]
            decoding.advance(*torch.tensor([move[:3] for move in moves], device=device).T)
        beams = [beam for video in finished for beam in video[: self.config.num_return_sequences]]
        written = pad_sequence([beam.columns for beam in beams], batch_first=True, padding_value=-1)
        return written, torch.tensor([beam.log_prob for beam in beams], device=device)

    def _may_improve(self, best_running: float, length: int, finished: list[_Beam]) -> bool:
        """The stopping rule of transformers' beam search."""
        penalty, early_stopping = self.config.length_penalty, self.config.early_stopping
        if len(finished) < self.config.num_beams:
            return True
        if early_stopping == "never" and penalty > 0:
            length = self.config.max_length - self.start
        return early_stopping is not True and best_running / length**penalty > finished[-1].score


def _draw(scores: Tensor) -> Tensor:
    """One column of each row, by its softmax. `torch.multinomial` would draw a random number for every column."""
    ends = scores.softmax(dim=-1).cumsum(dim=-1)
    return torch.searchsorted(ends, (1 - torch.rand_like(ends[:, -1:])) * ends[:, -1:])[:, 0]
