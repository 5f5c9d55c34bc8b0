import os

import pytest

from stapes.errors import AudioError
from stapes.signal.reading.folders import find_files, natural_order


def names(folder, **options):
    return [path.relative_to(folder).as_posix() for path in find_files(folder, {".wav"}, **options)]


def test_files_come_in_natural_order_and_others_are_passed_over(tmp_path):
    for name in ["10.wav", "2.WAV", "day2/a.wav", "day10/a.wav", "._2.wav", ".trash/a.wav", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    os.mkfifo(tmp_path / "pipe.wav")
    assert names(tmp_path) == ["2.WAV", "10.wav", "day2/a.wav", "day10/a.wav"]


def test_links_are_followed_but_no_folder_is_entered_twice(tmp_path):
    for folder in ("in/real", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "a.wav").touch()
    for link, target in [("alias", "real"), ("real/loop", ".."), ("far", "../elsewhere"), ("x.wav", "x.wav")]:
        (tmp_path / "in" / link).symlink_to(target)
    assert names(tmp_path / "in") == ["far/a.wav", "real/a.wav", "x.wav"]


def test_a_folder_that_cannot_be_listed_is_an_error_or_goes_to_the_handler(tmp_path):
    with pytest.raises(AudioError, match="absent: cannot list"):
        names(tmp_path / "absent")
    errors = []
    assert names(tmp_path / "absent", on_error=errors.append) == []
    assert len(errors) == 1


def test_a_folder_sorts_by_its_whole_name_before_what_it_holds():
    assert sorted(["a-b/1.wav", "a/2.wav", "A.wav"], key=natural_order) == ["a/2.wav", "a-b/1.wav", "A.wav"]
