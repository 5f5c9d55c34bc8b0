import tarfile

import pytest

from stapes.server.errors import ServerError
from stapes.server.web.phone import runtime


@pytest.fixture
def package(small_runtime, tmp_path):
    with tarfile.open(tmp_path / "package.tgz", "w:gz") as archive:
        archive.add(small_runtime, "package/dist")
    return tmp_path / "package.tgz"


def test_the_package_and_its_folder_give_the_same_files(package, monkeypatch):
    from_folder = runtime.obtain()
    monkeypatch.setenv(runtime.RUNTIME_VARIABLE, str(package))
    assert runtime.obtain() == from_folder == {name: name.encode() for name in runtime.SHA256}


def test_another_version_or_a_damaged_package_is_refused(small_runtime, package, monkeypatch):
    (small_runtime / runtime.MODULE).write_bytes(b"other")
    with pytest.raises(ServerError, match="another SHA-256"):
        runtime.obtain()
    monkeypatch.setenv(runtime.RUNTIME_VARIABLE, str(package))
    whole = package.read_bytes()
    for length in range(0, len(whole) // 2, 7):
        package.write_bytes(whole[:length])
        with pytest.raises(ServerError, match="onnxruntime-web"):
            runtime.obtain()


def test_without_a_working_npm_the_refusal_names_the_step(tmp_path, monkeypatch):
    monkeypatch.delenv(runtime.RUNTIME_VARIABLE, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ServerError, match="install npm"):
        runtime.obtain()
    (tmp_path / "npm").write_text("#!/bin/sh\necho 'no network' >&2\nexit 1\n")
    (tmp_path / "npm").chmod(0o755)
    with pytest.raises(ServerError, match=r"no network.*STAPES_WEB_RUNTIME"):
        runtime.obtain()
