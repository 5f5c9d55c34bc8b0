"""Settings for all tests, and the markers that sort them into tiers."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

TRAINING_LIBRARIES = {"torch", "timm", "safetensors"}

# A test gets a marker if it or one of its fixtures uses one of these names. Mark any other test by hand.
MARKED_BY = {
    "recordings": {"recordings"},
    "system": {"Broker", "Postgres", "postgresql", "Server", "Site", "chromium", "needs"},
    "torch": {*TRAINING_LIBRARIES, "write_backbone"},
}


@pytest.fixture(scope="session")
def recordings():
    """The folder of real recordings, which is no part of the project."""
    folder = Path(os.environ.get("STAPES_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "machines").is_dir():
        pytest.skip(f"no real recordings in {folder}: set STAPES_DATA")
    return folder


class Module(pytest.Module):
    """A file that imports PyTorch is marked `torch` as a whole, and is skipped where that is absent."""

    def collect(self):
        try:
            imported = vars(self.obj)
        except self.CollectError as error:
            if getattr(error.__cause__, "name", None) in TRAINING_LIBRARIES and not find_spec("torch"):
                pytest.skip("needs PyTorch", allow_module_level=True)
            raise
        if TRAINING_LIBRARIES & imported.keys():
            self.add_marker("torch")
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


def names_used_by(test):
    """Its fixtures, the texts among its parameters, and the global names in its code and its fixtures'."""
    fixtures = [found[-1].func for found in test._fixtureinfo.name2fixturedefs.values()]
    parameters = test.callspec.params.values() if hasattr(test, "callspec") else ()
    return {
        *test.fixturenames,
        *(value for value in parameters if isinstance(value, str)),
        *(name for function in [test.function, *fixtures] for name in function.__code__.co_names),
    }


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for test in items:
        used = names_used_by(test) if isinstance(test, pytest.Function) else set()
        for marker, names in MARKED_BY.items():
            if used & names:
                test.add_marker(marker)


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch") and not find_spec("torch"):
        pytest.skip("needs PyTorch")
