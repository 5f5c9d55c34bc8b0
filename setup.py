"""The C extension; all other packaging is in pyproject.toml."""

import os
from pathlib import Path

from setuptools import Extension, setup


def c_files(pattern: str) -> list[str]:
    return sorted(
        path.as_posix() for folder in ("core", "python") for path in Path("csrc", folder).glob(pattern)
    )


setup(
    ext_modules=[
        Extension(
            "stapes.codecs._entropy",
            sources=c_files("*.c"),
            depends=c_files("*.h"),
            include_dirs=["csrc/core"],
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            # Calls among the C files then need no detour through the symbol table. MSVC does so anyway.
            extra_compile_args=[] if os.name == "nt" else ["-fvisibility=hidden"],
            py_limited_api=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
