"""How near `mel` comes to the exact picture: python benchmarks/mel_fidelity.py RECORDING..."""

import sys
from pathlib import Path

import numpy as np

from stapes.codecs.mel import MelCodec, clamped
from stapes.signal.reading import read_whole

BITRATES = (100, 200, 400, 1000, 3000)


def measure(path: Path) -> list[tuple[float, float]]:
    sound = read_whole(path)
    exact = clamped(sound)
    rows = []
    for bitrate in BITRATES:
        packet = MelCodec(bitrate).encode(sound)
        error = MelCodec().decode(packet).db[:, : exact.db.shape[1]] - exact.db
        held = exact.grid.centres < exact.bandwidth
        rows.append((8 * len(packet) / sound.seconds, float(np.sqrt(np.mean(error[held] ** 2)))))
    return rows


if __name__ == "__main__":
    means = np.mean([measure(Path(name)) for name in sys.argv[1:]], axis=0)
    print("| Ceiling, bit/s | Mean bit/s | Mean RMS error, dB |\n|---|---|---|")
    for ceiling, (spent, error) in zip(BITRATES, means, strict=True):
        print(f"| {ceiling:,} | {spent:,.0f} | {error:.2f} |")
