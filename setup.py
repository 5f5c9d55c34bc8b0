"""The C extension; all other packaging is in pyproject.toml."""

from pathlib import Path

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            "stapes.codecs._entropy",
            sources=sorted(path.as_posix() for path in Path("csrc").glob("*.c")),
            depends=sorted(path.as_posix() for path in Path("csrc").glob("*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            py_limited_api=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
