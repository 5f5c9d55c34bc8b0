"""Runs jobs in parallel on whichever joblib backend is active. A failure costs only its own job."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TypeVar

from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from stapes.errors import MissingDependencyError, SettingError, StapesError
from stapes.util.progress import track

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Failure:
    message: str

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        text = " ".join(str(error).split())
        return cls(text if isinstance(error, StapesError) else f"{type(error).__name__}: {text}")


def run_jobs(
    work: Mapping[Key, Callable[[], Result]], description: str, jobs: int | None
) -> dict[Key, Result | Failure]:
    """Call each picklable job with one BLAS thread. `jobs` is the number at once; None is one a core."""
    return dict(track(_outcomes(dict(work), jobs or -1), description, len(work)))


def _outcomes(pending: dict[Key, Callable[[], Result]], jobs: int) -> Iterator[tuple[Key, Result | Failure]]:
    alone = False
    while pending:
        batch = list(pending)[: 1 if alone else None]
        pool = Parallel(n_jobs=jobs, batch_size=1, return_as="generator_unordered")
        try:
            for key, outcome in pool([delayed(_guarded)(key, pending[key]) for key in batch]):
                del pending[key]
                yield key, outcome
            alone = False
        except Exception as error:
            # A worker died and took the pool with it. Running the oldest job alone shows if it is the cause.
            if alone:
                del pending[batch[0]]
                yield batch[0], Failure(f"its worker crashed or ran out of memory ({type(error).__name__})")
            alone = not alone


def _guarded(key: Key, job: Callable[[], Result]) -> tuple[Key, Result | Failure]:
    try:
        with threadpool_limits(1):
            return key, job()
    except Exception as error:  # Other people's codecs run here.
        return key, Failure.of(error)


def check_device(device: str, jobs: int | None) -> None:
    """Ask a worker, since a cluster may have GPUs that this machine lacks."""

    def find() -> None:
        from stapes.nn.loop import choose_device

        choose_device(device)

    if device not in ("auto", "cpu") and (failure := run_jobs({device: find}, "Checking", jobs)[device]):
        raise SettingError(failure.message)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """For a job that trains a network: PyTorch keeps a thread count of its own."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def on_cluster(scheduler: str | None) -> Iterator[None]:
    """Send the jobs of this block to a Dask scheduler, if one is named."""
    if scheduler is None:
        yield
        return
    if not find_spec("distributed"):
        raise MissingDependencyError("--scheduler needs Dask: run pip install 'dask[distributed]'")
    from distributed import Client

    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise SettingError(f"no Dask scheduler answers at {scheduler!r}: {error}") from error
    with client, parallel_config("dask", client=client):
        yield
