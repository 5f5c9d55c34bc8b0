import pytest

from stapes.errors import SettingError
from stapes.lab.detect.layouts import find_machines


def found_in(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    problems = []
    return find_machines([root], problems.append), problems


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("test/anomaly_id_02_00000003.wav", (True, "id_02", "")),
        ("test/id_05_00000514.wav", (None, "id_05", "")),
        ("target_test/section_01_target_test_normal_0000.wav", (False, "section_01", "target")),
        ("source_test/section_03_source_test_0199.wav", (None, "section_03", "source")),
        ("test/section_00_source_test_anomaly_0001_load_normal.wav", (True, "section_00", "source")),
        ("test/section_00_0001.wav", (None, "section_00", "")),
        ("test/abnormal_1.wav", (True, "", "")),
        ("test/abnormal/1.wav", (True, "", "")),
        ("Test/Normal/1.WAV", (False, "", "")),
        ("test/pumpAnomaly7.flac", (True, "", "")),
        ("test/no_anomaly/1.wav", (False, "", "")),
        ("test/normalised_1.wav", (None, "", "")),
    ],
)
def test_a_name_gives_label_section_and_domain_whatever_its_parents_say(tmp_path, name, expected):
    (machine,), problems = found_in(tmp_path / "anomaly" / "normal", "train/1.wav", name)
    (entry,) = machine.test
    assert (entry.faulty, entry.section, entry.domain) == expected
    assert len(machine.train) == 1
    assert not problems


def test_machines_of_one_name_stay_apart_and_extra_folders_are_passed_over(tmp_path):
    names = [
        f"{machine}/{part}/1.wav"
        for machine in ("dev_data/raw/fan", "dev_data/raw/pump", "eval_data/raw/fan", "__MACOSX/fan")
        for part in ("train", "test", "supplemental")
    ]
    machines, problems = found_in(tmp_path, *names, "dev_data/raw/fan/attributes_00.csv")
    assert [machine.name for machine in machines] == ["dev_data/raw/fan", "pump", "eval_data/raw/fan"]
    assert all(len(machine.train) == len(machine.test) == 1 for machine in machines)
    assert not problems


def test_clips_of_2021_that_were_copied_into_test_count_once(tmp_path):
    name = "section_00_source_test_normal_0000.wav"
    (machine,), _ = found_in(tmp_path, "train/1.wav", f"source_test/{name}", f"test/{name}")
    assert len(machine.test) == 1
    assert machine.domains_apart


def test_training_clips_are_healthy_and_in_natural_order(tmp_path):
    names = ["10.wav", "9.wav", "anomaly_1.wav", "abnormal/1.wav", "normal/anomaly_2.wav"]
    (machine,), problems = found_in(tmp_path, "test/1.wav", *(f"train/{name}" for name in names))
    assert [entry.name for entry in machine.train] == ["9.wav", "10.wav"]
    assert len(problems) == 3


def test_a_folder_without_a_machine_is_a_wrong_call(tmp_path):
    with pytest.raises(SettingError, match="a train and a test folder"):
        found_in(tmp_path, "train/1.wav")
