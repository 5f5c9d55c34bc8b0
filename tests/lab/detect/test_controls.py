import pytest

from stapes.lab.detect.controls import control_rows
from stapes.lab.detect.datasets import make_dataset
from stapes.lab.detect.layouts import find_machines
from stapes.lab.harness.recordings import survey


@pytest.mark.slow
def test_quieter_is_faulty_on_the_real_valve(recordings):
    (valve,) = find_machines([recordings / "machines" / "valve"], pytest.fail)
    usable = survey((entry.path for entry in valve.train + valve.test), None, 1, pytest.fail)
    _, one_sided, always = control_rows(make_dataset(valve, usable, pytest.fail), 0)
    assert "quieter" in one_sided["control"]
    assert one_sided["auc"] == pytest.approx(0.883)
    assert always["f1"] == pytest.approx(0.8)
