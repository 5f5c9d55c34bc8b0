import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.errors import ModelError
from stapes.tasks.detect.validation import split_in_time, validation_count


def test_the_third_quarter_of_each_half_is_held_out():
    assert split_in_time(range(24), "paper")[1] == [6, 7, 8, 18, 19, 20]


@given(st.integers(8, 2_000))
def test_each_clip_is_either_fitted_or_validated(count):
    fitted, validation = split_in_time(range(count), "paper")
    assert sorted(fitted + validation) == list(range(count))
    assert len(validation) == validation_count(count) <= len(fitted)


def test_too_few_clips_are_refused():
    with pytest.raises(ModelError, match="at least 8 healthy clips, not 7"):
        split_in_time(range(7), "paper")
