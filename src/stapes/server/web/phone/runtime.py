"""ONNX Runtime Web, which runs the tagger in a browser. Its makers publish it only as an npm package."""

import hashlib
import os
import shutil
import subprocess
import tarfile
import tempfile
import zlib
from pathlib import Path

from stapes.server.errors import ServerError

PACKAGE = "onnxruntime-web@1.30.0"
RUNTIME_VARIABLE = "STAPES_WEB_RUNTIME"
SCRIPT, MODULE = "ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm"
SHA256 = {
    SCRIPT: "11e64bd8ffe11bd1a2a2f0d6275fdfbbba7262f0b76b99b53d228a8a22ef3d90",
    MODULE: "3398c10d07d229bd91b364548e130e0e51a8e5704b88c7c083ebbeb78842dee2",
}
_PATIENCE_SECONDS = 600
_BY_HAND = f"run `npm pack {PACKAGE}` elsewhere, and name the file that it makes in {RUNTIME_VARIABLE}"


def obtain() -> dict[str, bytes]:
    """The two files: from the package or folder that the environment names, or else through npm."""
    if named := os.environ.get(RUNTIME_VARIABLE):
        return _read(Path(named).expanduser())
    with tempfile.TemporaryDirectory() as folder:
        return _read(_fetch(Path(folder)))


def _fetch(folder: Path) -> Path:
    """npm knows the owner's registry and proxy. Packing installs and runs nothing."""
    if not (npm := shutil.which("npm")):
        raise ServerError(
            "phones need ONNX Runtime Web, which is fetched once with npm: "
            f"install npm (it comes with Node.js) and try again. Or {_BY_HAND}"
        )
    command = [npm, "pack", PACKAGE, "--ignore-scripts", "--loglevel=error", "--fetch-retries=0"]
    try:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, errors="replace", timeout=_PATIENCE_SECONDS
        )
        cause = done.stderr.strip().partition("\n")[0]
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    if package := next(folder.glob("*.tgz"), None):
        return package
    raise ServerError(f"npm could not fetch {PACKAGE}, which phones need ({cause}). Try again, or {_BY_HAND}")


def _read(path: Path) -> dict[str, bytes]:
    try:
        if path.is_dir():
            folder = path / "dist" if (path / "dist").is_dir() else path
            files = {name: (folder / name).read_bytes() for name in SHA256}
        else:
            files = _unpacked(path)
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise ServerError(f"cannot read {PACKAGE} from {path}: {error}") from error
    for name, pinned in SHA256.items():
        if hashlib.sha256(files.get(name, b"")).hexdigest() != pinned:
            raise ServerError(f"{path} is not {PACKAGE}: its {name} is missing or has another SHA-256")
    return files


def _unpacked(path: Path) -> dict[str, bytes]:
    files = {}
    with tarfile.open(path, "r:gz") as package:
        for member in package:
            name = member.name.removeprefix("package/dist/")
            if name in SHA256 and (file := package.extractfile(member)):
                files[name] = file.read()
    return files
