"""From each clip's measures to the rows of the tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stapes.lab.harness.codec_under_test import CodecUnderTest
from stapes.lab.harness.packet_cache import PacketCache
from stapes.lab.harness.recordings import Recording
from stapes.lab.quality.metrics import Quality
from stapes.lab.reporting.bootstrap import resample_weights, with_interval
from stapes.lab.reporting.tables import Row, write_csv
from stapes.util.arrays import Floats

Groups = Mapping[str, Sequence[Recording]]
Measures = Mapping[Recording, Quality]

_ENDS = ("", "_low", "_high")
_COLUMNS = (
    *("group", "codec", "clips", "bytes", "bitrate"),
    *(f"{name}{end}" for name in Quality._fields for end in _ENDS),
    *("pesq_refused", "reference"),
    *(f"{name}_difference{end}" for name in Quality._fields for end in _ENDS),
    *("encode_ms", "description"),
)


@dataclass(frozen=True)
class Results:
    groups: Groups
    trials: Mapping[CodecUnderTest, Measures]
    silence: Measures
    cache: PacketCache

    def rows(self, reference: CodecUnderTest) -> Iterator[Row]:
        for group, clips in self.groups.items():
            weights = resample_weights([0] * len(clips), np.random.default_rng(0))
            tables = {each: np.array([found[clip] for clip in clips]) for each, found in self.trials.items()}
            for candidate, table in tables.items():
                row: dict[str, Any] = {"group": group, "codec": candidate.typed, "clips": len(clips)}
                row |= vars(self.cache.cost(candidate, clips)) | _means(table, weights, "")
                row |= {"pesq_refused": int(np.isnan(table).sum()), "description": candidate.description}
                if reference in tables:
                    row["reference"] = reference.typed
                    row |= _means(table - tables[reference], weights, "_difference")
                yield row

    def controls(self) -> Iterator[Row]:
        for group, clips in self.groups.items():
            psnr, ssim, _ = np.mean([self.silence[clip] for clip in clips], axis=0).tolist()
            yield {"group": group, "control": "silence", "psnr": psnr, "ssim": ssim}

    def write_tables(self, out: Path, rows: Sequence[Row], controls: Sequence[Row]) -> None:
        write_csv(out / "results.csv", _COLUMNS, rows)
        write_csv(out / "controls.csv", ("group", "control", "psnr", "ssim"), controls)
        write_csv(out / "scores.csv", ("group", "codec", "file", "bytes", *Quality._fields), self._by_clip())

    def _by_clip(self) -> Iterator[Row]:
        for group, clips in self.groups.items():
            for candidate, found in self.trials.items():
                for clip in clips:
                    row = {"group": group, "codec": candidate.typed, "file": str(clip.path)}
                    known = {
                        name: value for name, value in found[clip]._asdict().items() if not np.isnan(value)
                    }
                    yield {**row, "bytes": len(self.cache.packet(candidate, clip)), **known}


def _means(table: Floats, weights: Floats, suffix: str) -> dict[str, float]:
    """Each measure's mean and interval, over the clips that have it."""
    means: dict[str, float] = {}
    for name, values in zip(Quality._fields, table.T, strict=True):
        if (known := ~np.isnan(values)).any():
            usable = weights[:, known][weights[:, known].any(axis=1)]
            means |= with_interval(name + suffix, usable @ values[known] / usable.sum(axis=1))
    return means
