"""One BLAS thread. The matrices here are small, so more threads only spin, most of all on a busy machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Also a decorator. It never restores a 1, so callers that overlap leave the setting as they found it."""
    before = [(library, threads) for library in _libraries() if (threads := library.get_num_threads()) != 1]
    try:
        for library, _ in before:
            library.set_num_threads(1)
        yield
    finally:
        for library, threads in before:
            library.set_num_threads(threads)


@cache
def _libraries() -> list[Any]:
    import numpy  # noqa: F401 (its BLAS is found only once it is loaded)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
