"""Summing a sensor's clips by quarter hour, which divides the hours of every time zone.

A quarter is summed anew from its clips whenever one of them changes, since a late clip can overlap others.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, bindparam, delete, insert, select

from stapes.codecs.container import is_triggered
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import AnyRow, clips, quarter_sounds, quarters, span_sums, unsigned
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.survey import percentiles
from stapes.server.survey.sound_events import SoundEvent, loudest_runs
from stapes.server.survey.spans import EVERYTHING, QUARTER, Changes, SpanSums
from stapes.signal.rungs import MAX_CLIP_SECONDS
from stapes.util.arrays import Floats

_CLIPS = Prepared(
    select(
        *clips.c["id", "time", "seconds", "stream", "verdict", "laeq", "lafmax"],
        *clips.c["label", "unknown", "source", "pollution"],
    )
    .where(
        clips.c.sensor_id == bindparam("sensor"),
        clips.c.time > bindparam("earliest"),
        clips.c.time < bindparam("end"),
        clips.c.time + clips.c.seconds > bindparam("begin"),
        clips.c.laeq.is_not(None),
    )
    .order_by(clips.c.time, clips.c.id)
)
_OWN = {
    table: (table.c.sensor_id == bindparam("sensor")) & (table.c.start == bindparam("begin"))
    for table in (quarters, quarter_sounds)
}
_SUMMED = Prepared(
    select(*quarters.c["clips", "seconds", "energy", "triggered_seconds"]).where(_OWN[quarters])
)
_DELETING = Prepared(delete(quarters).where(_OWN[quarters]))
_TAKING_SOUNDS = Prepared(
    delete(quarter_sounds).where(_OWN[quarter_sounds]).returning(*quarter_sounds.c["source", "seconds"])
)
_ADDING = {table: Prepared(insert(table)) for table in _OWN}


def quarter_of(time: float) -> int:
    return int(time // QUARTER) * QUARTER


def resum(connection: Connection, sensor_id: int, changed: Iterable[tuple[float, float]]) -> list[int]:
    """Sum the quarters that these clips touch, each given by its time and seconds. Gives their starts."""
    touched = (range(quarter_of(time), math.ceil(time + seconds), QUARTER) for time, seconds in changed)
    starts = sorted({start for some in touched for start in some})
    changes = Changes()
    for start in starts:
        asked = {"sensor": sensor_id, "begin": start}
        found = _CLIPS.all(connection, asked | {"earliest": start - MAX_CLIP_SECONDS, "end": start + QUARTER})
        summed = _SUMMED.first(connection, asked)
        if not found or (summed and len(found) < summed.clips):
            continue  # Its clips have been deleted, and the sums outlive them.
        before = {}
        if summed:
            _DELETING.run(connection, asked)
            taken = _TAKING_SOUNDS.all(connection, asked)
            before = _by_source(summed._asdict(), [row._asdict() for row in taken])
        place = {"sensor_id": sensor_id, "start": start}
        sums, sounds = _sums(start, [clip for clip in found if clip.verdict != ClipVerdict.SILENT])
        _ADDING[quarters].run(connection, {**place, **sums, "clips": len(found)})
        _ADDING[quarter_sounds].run(connection, *(place | sound for sound in sounds))
        changes.add(start, before, _by_source(sums, sounds))
    changes.save(connection, sensor_id)
    return starts


def forget(connection: Connection, sensor_id: int) -> None:
    """All the sensor's clips have been taken back."""
    for table in (quarters, quarter_sounds, span_sums):
        connection.execute(delete(table).where(table.c.sensor_id == sensor_id))


def _by_source(quarter: Mapping[str, Any], sounds: Iterable[Mapping[str, Any]]) -> dict[str, SpanSums]:
    """What a quarter and its sounds add to a span."""
    seconds: dict[str, float] = defaultdict(float)
    for sound in sounds:
        seconds[sound["source"]] += sound["seconds"]
    whole = SpanSums(quarter["seconds"] + quarter["triggered_seconds"], quarter["seconds"], quarter["energy"])
    return {source: SpanSums(own) for source, own in seconds.items()} | {EVERYTHING: whole}


def shared_seconds(begins: Floats, ends: Floats) -> Floats:
    """Each span's seconds, where spans that overlap share that time equally."""
    edges = np.unique(np.concatenate([begins, ends]))
    first, last = np.searchsorted(edges, begins), np.searchsorted(edges, ends)
    running = np.cumsum(np.bincount(first, minlength=len(edges)) - np.bincount(last, minlength=len(edges)))
    so_far = np.append(0, np.cumsum(np.diff(edges) / np.maximum(running[:-1], 1)))
    shares: Floats = so_far[last] - so_far[first]
    return shares


def _sums(start: int, heard: Sequence[AnyRow]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A row of `quarters`, and its rows of `quarter_sounds`."""
    spans = np.array([(clip.time - start, clip.time - start + clip.seconds) for clip in heard])
    begins, ends = spans.reshape(-1, 2).clip(0, QUARTER).T
    levels = np.array([clip.laeq for clip in heard])
    regular = np.array([not is_triggered(unsigned(clip.stream)) for clip in heard], bool)
    shares = shared_seconds(begins, ends)
    sampled = shares if regular.all() else shared_seconds(begins[regular], ends[regular])
    sums: dict[str, Any] = dict.fromkeys(["named_seconds", "sorted_seconds", "related_seconds"], 0.0)
    sounds: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: {"seconds": 0.0, "energy": 0.0})
    pieces = []
    for clip, seconds, begin, end in zip(heard, shares.tolist(), begins.tolist(), ends.tolist(), strict=True):
        clip_id, _, _, _, _, laeq, lafmax, label, unknown, source, pollution = clip
        sums["named_seconds"] += seconds * (label is not None)
        sums["sorted_seconds"] += seconds * (pollution is not None)
        sums["related_seconds"] += seconds * (pollution == "related")
        names, energy = (source or "", "" if unknown else label or ""), seconds * 10 ** (laeq / 10)
        sounds[names]["seconds"] += seconds
        sounds[names]["energy"] += energy
        peak = laeq if lafmax is None else lafmax
        pieces.append(SoundEvent(start + begin, start + end, seconds, energy, peak, clip_id, *names))
    loudest = max(pieces, key=lambda piece: piece.lafmax, default=None)
    sums |= {
        "seconds": float(sampled.sum()),
        "energy": float(sampled @ 10 ** (levels[regular] / 10)),
        "triggered_seconds": float(shares[~regular].sum()),
        "estimated": sum(clip.lafmax is None for clip in heard),
        "lafmax": loudest and loudest.lafmax,
        "loudest_id": loudest and loudest.clip_id,
        "levels": percentiles.packed(levels[regular], sampled),
        "events": loudest_runs(pieces),
    }
    return sums, [{"source": source, "label": label, **own} for (source, label), own in sounds.items()]
