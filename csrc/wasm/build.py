"""Builds the phone's encoder: python csrc/wasm/build.py

Needs clang, lld, wasi-libc and clang's wasm32 builtins. The module ends with a hash of its sources, by which
a test knows, without a toolchain, that it is up to date.
"""

import hashlib
import subprocess
from pathlib import Path

CSRC = Path(__file__).resolve().parents[1]
MODULE = CSRC.parent / "src" / "stapes" / "server" / "web" / "phone" / "static" / "encoder.wasm"
PATTERNS = ["core/*.[ch]", "encoder/**/*.[ch]", "wasm/*.c"]
FLAGS = [
    *("--target=wasm32-wasi", "--sysroot=/usr", "-std=c99", "-O2", "-Wall", "-Wextra", "-Werror"),
    *("-Iencoder/include", "-nostartfiles", "-Wl,--no-entry,--strip-all,--stack-first"),
]


def sources() -> list[str]:
    return sorted(path.relative_to(CSRC).as_posix() for pattern in PATTERNS for path in CSRC.glob(pattern))


def stamp() -> bytes:
    """A custom section that holds the hash of the flags and the sources, whatever their line ends."""
    texts = [*FLAGS, *((CSRC / name).read_text("utf-8") for name in sources())]
    name = b"stapes.sources"
    content = bytes([len(name)]) + name + hashlib.sha256("\0".join(texts).encode()).digest()
    return bytes([0, len(content)]) + content


def build(module: Path) -> None:
    files = [name for name in sources() if name.endswith(".c")]
    subprocess.run(["clang", *FLAGS, *files, "-o", module], cwd=CSRC, check=True)
    module.write_bytes(module.read_bytes() + stamp())
    module.chmod(0o644)


if __name__ == "__main__":
    build(MODULE)
    print(f"{MODULE}: {MODULE.stat().st_size:,} bytes")
