import pytest

from stapes.archive import Archive
from stapes.errors import MissingDependencyError, SettingError
from stapes.lab.harness.codec_under_test import choose_reference, make_candidates


def test_a_key_depends_on_the_value_and_not_on_its_spelling():
    short, full, other = make_candidates(["Digest", "digest:51", "digest:20"])
    assert short.key == full.key != other.key
    assert short.typed == "Digest"


@pytest.mark.parametrize(
    ("specs", "named", "chosen"),
    [
        (["raw", "digest"], None, "digest"),
        (["raw", "digest:20"], None, "raw"),
        (["digest:20", "digest:51"], "digest", "digest:51"),
        (["digest:51", "raw"], "RAW", "raw"),
    ],
)
def test_the_reference_is_the_one_named_or_the_default_codec_or_the_first(specs, named, chosen):
    assert choose_reference(make_candidates(specs), named).typed == chosen


def test_weights_that_no_codec_takes_are_refused(tmp_path):
    Archive("fcm", 1).save(tmp_path / "weights")
    with pytest.raises(SettingError, match="no --codec takes"):
        make_candidates(["raw"], [tmp_path / "weights"])


def test_a_missing_encoder_is_found_at_once(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingDependencyError, match="vvencFFapp"):
        make_candidates(["raw", "vvc:30"])
