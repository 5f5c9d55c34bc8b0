"""Every fact and array of every kind of model is checked on opening, so that none gives a wrong result."""

import copy
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import stapes
from stapes.archive import Archive
from stapes.errors import ModelError

PINNED = Path(__file__).parent / "pinned"
NEAREST = "detector-1.model"
MODELS = [
    pytest.param(path.name, marks=() if path.name == NEAREST else pytest.mark.neural)
    for path in sorted(PINNED.glob("*-1.model"))
]


def places(facts, path=()):
    for key, value in facts.items() if isinstance(facts, dict) else enumerate(facts):
        yield (*path, key), value
        if isinstance(value, dict | list):
            yield from places(value, (*path, key))


def with_fact(archive, path, value):
    facts = parent = copy.deepcopy(archive.facts)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return replace(archive, facts=facts)


def opens(archive, folder):
    archive.save(folder / "model")
    try:
        stapes.load(folder / "model")
    except ModelError:
        return False
    return True


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_no_fact_can_be_of_another_type_or_out_of_range(name, tmp_path):
    archive = Archive.load(PINNED / name)
    assert opens(archive, tmp_path)
    for path, value in places(archive.facts):
        wrong = [None, True, math.nan, -math.inf, 10**400]
        wrong += ["0.1"] if not isinstance(value, str) else []
        wrong += [-1000, 1e12] if path[-1] != "strangest" else []
        assert not [each for each in wrong if opens(with_fact(archive, path, each), tmp_path)], path


@pytest.mark.parametrize("name", MODELS)
def test_no_array_can_be_missing_empty_or_not_finite(name, tmp_path):
    archive = Archive.load(PINNED / name)
    for key, array in archive.arrays.items():
        others = {other: values for other, values in archive.arrays.items() if other != key}
        for wrong in ({}, {key: array[:0]}, {key: np.full(array.shape, np.nan, np.float16)}):
            assert not opens(replace(archive, arrays=others | wrong), tmp_path), key


@pytest.mark.parametrize(
    ("fact", "value", "cause"),
    [
        ("false_alarms", 2, "false_alarms is 2, where a number from 0.001 to 0.5 belongs"),
        ("false_alarms", -1, "false_alarms is -1"),
        ("false_alarms", 0.001, "20 clips cannot support"),
        ("clip_seconds", 0, "clip_seconds is 0"),
        ("added", -1, "added is -1"),
        ("added", 1.5, "whole number"),
        ("added", 18, "2 healthy clips"),
        ("detector", "dcase", "cannot hear digest packets"),
    ],
)
def test_the_error_names_the_wrong_fact(fact, value, cause, tmp_path):
    with_fact(Archive.load(PINNED / NEAREST), [fact], value).save(tmp_path / "model")
    with pytest.raises(ModelError, match=cause):
        stapes.load(tmp_path / "model")
