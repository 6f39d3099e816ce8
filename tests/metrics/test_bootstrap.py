from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from video_captioning.metrics.bootstrap import ClipStatistics


def test_the_interval_of_a_mean_is_two_standard_errors_wide_each_way():
    estimate = ClipStatistics([0, 100] * 200).estimate()
    assert astuple(estimate) == pytest.approx((50, 50 - 1.96 * 2.5, 50 + 1.96 * 2.5), abs=0.4)


def test_counts_are_pooled_in_each_resample():
    ratio = ClipStatistics([[1, 1], [0, 9]], lambda counts: 100 * counts[0] / counts[1])
    assert astuple(ratio.estimate()) == (10, 0, 100)


@given(st.lists(st.floats(0, 100), min_size=1, max_size=20), st.floats(-5, 5))
def test_pairing_cancels_the_variation_between_clips(scores, gain):
    difference = ClipStatistics(np.add(scores, gain)).difference_from(ClipStatistics(scores))
    assert astuple(difference) == pytest.approx((gain, gain, gain), abs=1e-9)


def test_pairing_needs_the_same_clips():
    with pytest.raises(ValueError, match="2 clips with 3"):
        ClipStatistics([1, 2]).difference_from(ClipStatistics([1, 2, 3]))
