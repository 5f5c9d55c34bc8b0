import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.errors import ModelError
from stapes.papers.validation_split import split_in_time, validation_count


def test_the_last_quarter_of_each_half_is_held_out():
    assert split_in_time(range(24), "paper")[1] == [9, 10, 11, 21, 22, 23]


def test_the_target_domain_at_the_end_of_a_dcase_set_is_fitted_on():
    assert set(range(990, 1_000)) < set(split_in_time(range(1_000), "paper")[0])


@given(st.integers(8, 2_000))
def test_each_clip_is_either_fitted_or_validated(count):
    fitted, validation = split_in_time(range(count), "paper")
    assert sorted(fitted + validation) == list(range(count))
    assert len(validation) == validation_count(count) <= len(fitted)


def test_too_few_clips_are_refused():
    with pytest.raises(ModelError, match="at least 8 healthy clips, not 7"):
        split_in_time(range(7), "paper")
