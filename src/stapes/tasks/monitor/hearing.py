"""All that a monitor finds in a clip by its model alone, for the clips of many machines at once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from stapes.codecs.digest import DigestCodec
from stapes.errors import StapesError
from stapes.tasks.detect.digests import digest_size
from stapes.tasks.detect.model import Judgement, Model
from stapes.tasks.detect.spectra import grouped, spectra
from stapes.util.arrays import Floats

if TYPE_CHECKING:
    from stapes.tasks.monitor.baseline import Baseline

_SIZES = (11, 14, 18, 24, 32, 40, 51, 80, 115)
"""Smaller digests are cut to one of these, since each size needs a detector of its own."""


class Heard(NamedTuple):
    judged: Judgement
    row: Floats
    groups: Floats
    state: int
    trend: float
    rises: Floats | None
    """Its row of `Anchor.rises`, if it has one."""


def hear(baseline: "Baseline", packets: Sequence[bytes]) -> list[Heard | StapesError]:
    model = baseline.model
    heard: dict[int, Heard | StapesError] = {}
    by_size: dict[int, dict[int, Judgement]] = defaultdict(dict)
    for index, result in enumerate(model.judge([_cut(model, packet) for packet in packets])):
        if isinstance(result, Judgement):
            by_size[result.size][index] = result
        else:
            heard[index] = result
    for size, judged in by_size.items():
        anchor = baseline.anchor(size)
        rows = spectra([each.digest for each in judged.values()], anchor.states.bands)
        states, groups = anchor.states.nearest(rows), grouped(rows)
        trends, rises = anchor.trends(groups, states).tolist(), anchor.rises(groups, states)
        risen = [row if top > 0 else None for row, top in zip(rises, rises.max(axis=1), strict=True)]
        clips = map(Heard, judged.values(), rows, groups, states.tolist(), trends, risen)
        heard.update(zip(judged, clips, strict=True))
    return [heard[index] for index in range(len(packets))]


def _cut(model: Model, packet: bytes) -> bytes:
    is_digest = isinstance(model.codec, DigestCodec) and isinstance(packet, bytes)
    if not is_digest or not _SIZES[0] < len(packet) < model.largest_size:
        return packet
    try:
        size = digest_size(packet)
    except StapesError:
        return packet
    return packet if size > len(packet) else packet[: max(each for each in _SIZES if each <= size)]
