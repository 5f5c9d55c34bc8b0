"""A stream's items in batches."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def batched(items: Iterable[Item], most: int) -> Iterator[list[Item]]:
    """If the stream raises, as a damaged file's does at its end, what it gave until then comes first."""
    batch: list[Item] = []
    try:
        for item in items:
            batch.append(item)
            if len(batch) == most:
                yield batch
                batch = []
    except Exception:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
