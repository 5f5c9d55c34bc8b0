"""All that a monitor finds in a clip by its model alone, for the clips of many machines at once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stapes.codecs.digest import DigestCodec
from stapes.errors import StapesError
from stapes.tasks.detect.digests import digest_size
from stapes.tasks.detect.model import Model, judge_all
from stapes.tasks.detect.operating_states import OperatingStates, nearest_states
from stapes.tasks.detect.spectra import grouped, spectra
from stapes.tasks.detect.verdict import Judgement
from stapes.tasks.monitor.sound.anchor import RANGE_DEVIATIONS, pairs, wide
from stapes.util.arrays import Floats, Ints

_RAISED_DB = 0.35
_SIZES = (11, 14, 18, 24, 32, 40, 51, 80, 115)
"""Smaller digests are cut to one of these, since each size needs a detector of its own."""


class Heard(NamedTuple):
    judged: Judgement
    row: Floats
    groups: Floats
    state: int
    trend: float
    rises: Floats | None
    """For each pair of the steady spectrum's groups, the dB by which it lies above its range, if any does.

    A detector weighs all bands, and early damage rings in one.
    """


def hear(jobs: Sequence[tuple[Model, Sequence[bytes]]]) -> list[list[Heard | StapesError]]:
    """For each model and its packets. A bad packet gives its error."""
    results: list[list[Any]] = judge_all(
        [(model, [_cut(model, packet) for packet in packets]) for model, packets in jobs]
    )
    by_bands: dict[int, list[tuple[list[Any], int, OperatingStates]]] = defaultdict(list)
    for (model, _), own in zip(jobs, results, strict=True):
        size = 0
        for index, judged in enumerate(own):
            if isinstance(judged, Judgement):
                if judged.size != size:
                    size, states = judged.size, model.nearest(judged.size).states
                by_bands[states.bands].append((own, index, states))
    for clips in by_bands.values():
        heard = _heard([own[index] for own, index, _ in clips], [states for _, _, states in clips])
        for (own, index, _), each in zip(clips, heard, strict=True):
            own[index] = each
    return results


def _heard(judged: Sequence[Judgement], baselines: Sequence[OperatingStates]) -> list[Heard]:
    """The clips are of one batch, and each one's baseline has the same bands."""
    rows = spectra(judged[0].batch, baselines[0].bands)[[clip.row for clip in judged]]
    groups = grouped(rows)
    states, centres, deviations = _nearest_states(groups, baselines)
    change, ranges = groups - centres, RANGE_DEVIATIONS * deviations
    rises = pairs((change - ranges)[:, : groups.shape[1] // 2]) - _RAISED_DB
    trends = wide(change - ranges).max(axis=1, initial=0) + wide(change + ranges).min(axis=1, initial=0)
    risen = [rises[at] if top > 0 else None for at, top in enumerate(rises.max(axis=1).tolist())]
    return list(map(Heard, judged, rows, groups, states.tolist(), trends.tolist(), risen))


def _nearest_states(groups: Floats, baselines: Sequence[OperatingStates]) -> tuple[Ints, Floats, Floats]:
    """Each clip's state in its own baseline, and that state's groups and their deviations."""
    numbers = {baseline: number for number, baseline in enumerate(dict.fromkeys(baselines))}
    centres = np.concatenate([baseline.group_centres for baseline in numbers])
    deviations = np.concatenate([baseline.group_deviations for baseline in numbers])
    counts, own = np.array([len(baseline.levels) for baseline in numbers]), [*map(numbers.get, baselines)]
    first, count = np.array([counts.cumsum() - counts, counts]).take(np.array(own), axis=1)
    states = np.zeros(len(groups), np.intp)
    if len(centres) > len(numbers):
        several = np.flatnonzero(count > 1)
        # The last state stands in for those that a baseline lacks.
        choices = first[several, None] + np.minimum(np.arange(counts.max()), count[several, None] - 1)
        states[several] = nearest_states(groups[several], centres[choices])
    return states, centres[first + states], deviations[first + states]


def _cut(model: Model, packet: bytes) -> bytes:
    if not isinstance(packet, bytes) or not _SIZES[0] < len(packet) < model.largest_size:
        return packet
    if len(packet) in _SIZES or not isinstance(model.codec, DigestCodec):
        return packet
    try:
        size = digest_size(packet)
    except StapesError:
        return packet
    return packet if size > len(packet) else packet[: max(each for each in _SIZES if each <= size)]
