import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stapes.tasks.classify.datasets.split import held_out, make_folds

clips = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("rstuvwxyz")), min_size=1, max_size=60)


@given(clips, st.integers(0, 9))
def test_a_recording_lies_on_one_side_and_every_class_is_trained_on(clips, seed):
    labels, recordings = map(np.array, zip(*clips, strict=True))
    held, folds = (
        held_out(list(labels), list(recordings), seed),
        make_folds(list(labels), list(recordings), 5, seed),
    )
    assert not set(recordings[held]) & set(recordings[~held])
    assert set(labels[~held]) == set(labels)
    assert len(set(zip(recordings, folds, strict=True))) == len(set(recordings))


def test_unequal_classes_each_give_a_fifth():
    labels = np.array(["common"] * 100 + ["rare"] * 10 + ["pair"] * 2 + ["single"])
    recordings = [str(number) for number in range(len(labels))]
    assert sorted(labels[held_out(list(labels), recordings, 0)]) == ["common"] * 20 + ["pair"] + ["rare"] * 2
    assert np.bincount(make_folds(list(labels), recordings, 5, 0)[labels == "rare"]).tolist() == [2] * 5
