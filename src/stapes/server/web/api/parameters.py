"""What routes take from a request's path and query."""

from typing import Annotated

from fastapi import Depends, Path, Query

from stapes.server.fleet.asset_filter import AssetFilter
from stapes.server.web.api.schemas import Noted

_LARGEST_ID = (1 << 63) - 1
Id = Annotated[int, Path(ge=1, le=_LARGEST_ID)]
OptionalId = Annotated[int | None, Query(ge=1, le=_LARGEST_ID)]
Before = Annotated[int | None, Query(ge=1, le=_LARGEST_ID, description="The last id of the page before")]
Limit = Annotated[int, Query(ge=1, le=1_000)]
Situation = Annotated[
    int | None, Query(description="The sensor's, as last read. If it has moved on, the action is refused")
]
Time = Annotated[float | None, Query(ge=0, le=1e12, description="Unix seconds")]
Score = Annotated[float | None, Query(allow_inf_nan=False)]
Assets = Annotated[AssetFilter, Depends()]


def _note(body: Noted | None = None, note: str = "") -> str:
    return "\n".join(filter(None, [note, body.note if body else ""]))


Note = Annotated[str, Depends(_note)]
