import io
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stapes.archive import Archive
from stapes.errors import ModelError

ARCHIVE = Archive("weights", 1, {"width": 3}, {"gain": np.arange(6, dtype=np.float32).reshape(2, 3)})


def test_an_archive_keeps_its_content_and_fingerprint(tmp_path):
    ARCHIVE.save(tmp_path / "a")
    loaded = Archive.load(tmp_path / "a")
    assert (loaded.kind, loaded.facts, loaded.fingerprint) == ("weights", {"width": 3}, ARCHIVE.fingerprint)
    assert np.array_equal(loaded.arrays["gain"], ARCHIVE.arrays["gain"])


def test_other_values_give_another_fingerprint():
    other = Archive("weights", 1, ARCHIVE.facts, {"gain": ARCHIVE.arrays["gain"] + 1})
    assert other.fingerprint != ARCHIVE.fingerprint


def test_a_pickle_is_never_loaded():
    buffer = io.BytesIO(ARCHIVE.to_bytes())
    with zipfile.ZipFile(buffer, "a") as bundle:
        bundle.writestr("more.npy", pickle.dumps([1]))
    with pytest.raises(ModelError, match="not a Stapes"):
        Archive.from_bytes(buffer.getvalue())


def test_a_later_version_asks_for_an_upgrade():
    with pytest.raises(ModelError, match="upgrade"):
        Archive("weights", 2).expect("weights", 1)


@given(st.integers(0, len(ARCHIVE.to_bytes()) - 1), st.integers(1, 255))
def test_damage_is_refused_or_harmless(position, change):
    data = bytearray(ARCHIVE.to_bytes())
    data[position] ^= change
    try:
        loaded = Archive.from_bytes(bytes(data))
    except ModelError:
        return
    assert loaded.facts == ARCHIVE.facts
    assert all(np.array_equal(array, ARCHIVE.arrays[name]) for name, array in loaded.arrays.items())
