"""A long list of sensors: searching it, ordering it by name, and cutting it into pages."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, Self, TypeVar

from stapes.server.admin.manage import MAX_SENSORS
from stapes.server.text import tidy

PAGE_ROWS = 50

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: Sequence[Item]
    number: int
    last: int
    total: int

    @classmethod
    def of(cls, items: Sequence[Item], number: int) -> Self:
        """A list may have shrunk since its link was made, so a number past the end gives the last page."""
        last = max(1, math.ceil(len(items) / PAGE_ROWS))
        number = min(max(number, 1), last)
        return cls(items[(number - 1) * PAGE_ROWS : number * PAGE_ROWS], number, last, len(items))


def search_words(query: str) -> list[str]:
    """A text matches if, case-folded, it holds them all. SQLite itself folds only ASCII."""
    return list(dict.fromkeys(tidy(query[:200]).casefold().split()))


@lru_cache(MAX_SENSORS)
def natural(name: str) -> str:
    """A key by which pump 2 comes before Pump 10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), name.casefold())
