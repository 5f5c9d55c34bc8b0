"""Many clips as one value of `clip_blocks.data`, column by column and without loss."""

import zlib
from collections import namedtuple
from collections.abc import Sequence
from itertools import accumulate, pairwise, repeat
from typing import Any, TypeAlias, cast

import msgspec
import numpy as np

from stapes.server.db.schema import clips
from stapes.server.errors import ServerError
from stapes.tasks.monitor import Severity

Clip: TypeAlias = Any
"""A named tuple with the columns of `schema.clips`, whether it is a row or comes from a block."""

VERSION = 1
_NAMES = clips.c.keys()
_as_clip = cast(Any, namedtuple)("Clip", _NAMES)._make
_STEPPED = dict.fromkeys(["id", "stream", "sequence"], "<i8") | dict.fromkeys(
    ["sensor_time", "start", "received_at", "time", "score"], "<f8"
)


class DamagedBlockError(ServerError):
    key: Any = None
    """The block's `grouping.Key`, which whoever has read it fills in."""


class _Columns(msgspec.Struct, array_like=True):
    """A column that is in none of these is null, so the table may gain columns."""

    count: int
    same: dict[str, Any] = {}
    listed: dict[str, list[Any]] = {}
    stepped: dict[str, str] = {}
    """The NumPy type of each column in `planes`."""
    planes: bytes = b""
    """Steps from each value's 64 bits to the next's: all first bytes, then all second bytes, and so on."""


class _Head(msgspec.Struct, array_like=True):
    version: int


class _Block(_Head):
    columns: bytes
    """`_Columns` in MessagePack and then zlib."""
    packets: bytes
    """End to end. They are entropy-coded already."""


def encoded(some: Sequence[Clip]) -> bytes:
    by_name = dict(zip(_NAMES, zip(*some, strict=True), strict=True))
    packets, columns, words = by_name.pop("packet"), _Columns(len(some)), []
    for name, values in by_name.items():
        if values.count(values[0]) == len(values):
            if values[0] is not None:
                columns.same[name] = values[0]
        elif name in _STEPPED and None not in values:
            columns.stepped[name] = _STEPPED[name]
            words.append(np.array(values, _STEPPED[name]).view("<u8"))
        else:
            columns.listed[name] = list(values)
    if words:
        steps = np.diff(words, prepend=np.uint64(0)).astype("<u8")
        columns.planes = steps.view("u1").reshape(len(words), -1, 8).swapaxes(1, 2).tobytes()
    squeezed = zlib.compress(msgspec.msgpack.encode(columns), 3)
    return msgspec.msgpack.encode(_Block(VERSION, squeezed, b"".join(packets)))


def decoded(data: bytes) -> list[Clip]:
    try:
        if (version := msgspec.msgpack.decode(data, type=_Head).version) > VERSION:
            raise ServerError(f"a block of clips has version {version}: upgrade Stapes to open it")
        block = msgspec.msgpack.decode(data, type=_Block)
        by_name = _expanded(msgspec.msgpack.decode(zlib.decompress(block.columns), type=_Columns))
        ends = list(accumulate(by_name["bytes"], initial=0))
        by_name["packet"] = [block.packets[start:end] for start, end in pairwise(ends)]
        if ends[-1] != len(block.packets):
            raise ValueError("its packets are not whole")
    except (msgspec.DecodeError, zlib.error, ValueError) as error:
        raise DamagedBlockError(f"a block of clips in the database is damaged ({error})") from error
    return list(map(_as_clip, zip(*(by_name.get(name) or repeat(None) for name in _NAMES), strict=False)))


def _expanded(columns: _Columns) -> dict[str, list[Any]]:
    by_name = columns.listed | {name: [value] * columns.count for name, value in columns.same.items()}
    planes = np.frombuffer(columns.planes, "u1").reshape(-1, 8, columns.count)
    words = planes.swapaxes(1, 2).copy().view("<u8")[..., 0].cumsum(axis=1).astype("<u8")
    for (name, kind), row in zip(columns.stepped.items(), words, strict=True):
        by_name[name] = row.view(kind).tolist()
    if severities := by_name.get("severity"):
        by_name["severity"] = list(map({each.value: each for each in Severity}.get, severities))
    return by_name
