"""Settings for all tests, and the markers that sort them into tiers."""

import os
import re
import uuid
from importlib.util import find_spec
from inspect import iscode, isfunction
from pathlib import Path

import pytest
from hypothesis import is_hypothesis_test, settings

from stapes.errors import MissingDependencyError

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

NEEDS_TORCH = re.compile(
    r"^((import|from) (torch|timm|safetensors)\b|pytestmark = .*mark\.torch)", re.MULTILINE
)

# A test is marked if it, its fixtures or their helpers use one of these names. Mark any other by hand.
MARKED_BY = {
    "recordings": {"recordings"},
    "system": {"Broker", "Postgres", "postgresql", "Server", "Site", "chromium", "needs", "fuzz"},
    "neural": {"onnx", "tagger", "write_tagger", "classifier_for", "nearest_mean_classifier"},
    "torch": {"torch", "timm", "write_backbone", "tiny_weights"},
}


@pytest.fixture(scope="session")
def recordings():
    """The folder of real recordings, which is no part of the project."""
    folder = Path(os.environ.get("STAPES_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "machines").is_dir():
        pytest.skip(f"no real recordings in {folder}: set STAPES_DATA")
    return folder


class Module(pytest.Module):
    """A file that imports PyTorch at its top, or is marked `torch` as a whole, is not imported without it."""

    def collect(self):
        if NEEDS_TORCH.search(self.path.read_text(encoding="utf-8")):
            if not find_spec("torch"):
                pytest.skip("needs torch", allow_module_level=True)
            self.add_marker("torch")
        try:
            return super().collect()
        except MissingDependencyError as error:
            if lacks_onnx_runtime(error):
                pytest.skip("needs onnxruntime", allow_module_level=True)
            raise


def lacks_onnx_runtime(error):
    """The newest Python may have none. A test that ends in the product's saying so is skipped."""
    return isinstance(error, MissingDependencyError) and "needs ONNX Runtime" in str(error)


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


def names_used_by(test):
    """Its fixtures, the texts among its parameters, and the names in its code and its fixtures'."""
    function = test.function.hypothesis.inner_test if is_hypothesis_test(test.function) else test.function
    fixtures = [found[-1].func for found in test._fixtureinfo.name2fixturedefs.values()]
    parameters = test.callspec.params.values() if hasattr(test, "callspec") else ()
    texts = {value for value in parameters if isinstance(value, str)}
    return texts.union(test.fixturenames, *map(names_in, [function, *fixtures]))


def names_in(function, callers=()):
    """With those in the functions of its own file that it calls."""
    names = names_in_code(function.__code__)
    for called in [function.__globals__.get(name) for name in names]:
        if isfunction(called) and called.__module__ == function.__module__ and called not in callers:
            names |= names_in(called, (*callers, function))
    return names


def names_in_code(code):
    return set(code.co_names).union(*map(names_in_code, filter(iscode, code.co_consts)))


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for test in items:
        used = names_used_by(test) if isinstance(test, pytest.Function) else set()
        for marker, names in MARKED_BY.items():
            if used & names:
                test.add_marker(marker)


def pytest_runtest_setup(item):
    for marker, library in (("torch", "torch"), ("neural", "onnxruntime")):
        if item.get_closest_marker(marker) and not find_spec(library):
            pytest.skip(f"needs {library}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo and lacks_onnx_runtime(call.excinfo.value):
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, "needs onnxruntime")
    return report


@pytest.fixture(autouse=True)
def _no_tagger_unless_named(monkeypatch):
    """Neither the environment nor the hub's cache may give a sensor under test a speech guard."""
    monkeypatch.delenv("STAPES_TAGGER", raising=False)
    monkeypatch.setattr("stapes.codecs.tags.download._REVISION", "0" * 40)


@pytest.fixture(autouse=True, scope="session")
def _no_state_at_home(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def _own_state_folder(monkeypatch, tmp_path_factory):
    """A command under test must find no server of the user's, nor of another test."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state" / uuid.uuid4().hex))


@pytest.fixture
def tagger(tmp_path_factory, monkeypatch):
    """The stand-in tagger's folder, named by STAPES_TAGGER."""
    from support.taggers import write_tagger

    folder = write_tagger(tmp_path_factory.mktemp("tagger"))
    monkeypatch.setenv("STAPES_TAGGER", str(folder))
    return folder
