import torch
from hypothesis import given
from hypothesis import strategies as st

from video_captioning.generation.rules import REPEATED_WORD_COST, STRAY_PIECE_COST, CaptionRules, WholeWords

SIZE = 8
FAMILIES = torch.tensor([0, 1, 0, 1, 0, 0, 0, 2])
tokens = st.lists(st.integers(0, SIZE - 1), max_size=12)


def scores_after(prompt, written, bias=None, rows=1):
    input_ids = torch.tensor([prompt + written] * rows, dtype=torch.long)
    return CaptionRules(len(prompt), 3, FAMILIES, bias)(input_ids, torch.zeros(rows, SIZE))


@given(tokens, tokens)
def test_the_prompt_forbids_nothing(prompt, written):
    assert torch.equal(scores_after(prompt, written), scores_after([], written))


def test_every_form_of_a_used_word_costs():
    cost = -REPEATED_WORD_COST
    assert scores_after([], [0, 1, 2])[0].tolist() == [0, cost, 0, cost, 0, 0, 0, 0]


def test_three_tokens_never_repeat():
    assert scores_after([], [4, 5, 6, 4, 5])[0].isinf().nonzero().tolist() == [[6]]


def test_each_beam_gets_the_bias_of_its_own_video():
    bias = -torch.eye(2, SIZE)
    assert torch.equal(scores_after([0], [], bias, rows=6), bias[[0, 0, 0, 1, 1, 1]])


def test_a_piece_of_a_spoken_word_is_free_only_after_its_own_start():
    rules, last_tokens = WholeWords([[(1, 2), (3, 7)], []]), torch.tensor([[1], [3], [1], [3]])
    costs = rules(last_tokens, torch.zeros(4, SIZE)) / -STRAY_PIECE_COST
    assert costs.nonzero().tolist() == [[0, 7], [1, 2]]
    in_head = rules.for_columns(torch.arange(4), torch.arange(SIZE))  # which cannot say token 7
    assert in_head(last_tokens, torch.zeros(4, 4)).nonzero().tolist() == [[1, 2]]


def test_coarse_speech_never_reaches_the_decoder(captioner):
    assert captioner.processor.speech_ids("the fucking red light") == captioner.processor.speech_ids("the red light")
