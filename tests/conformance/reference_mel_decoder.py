"""A `mel` decoder written from docs/formats/mel.md. It shares no code with the package."""

from collections import defaultdict
from math import trunc

import numpy as np

from conformance.reference_range_decoder import RangeDecoder

NOT_ZERO, OVER_ONE, OVER_MORE, ROW_GOES_ON, BLOCK_GOES_ON = range(5)
PRIORS = [
    ([4, 3, 2, -5, -5, 2], -24, 8),
    ([5, 1, 2, -8, -7, 3], -40, 20),
    ([3, -2, 1, -5, -6, 6], -28, 20),
    ([4, 5, 3, -4, -8, 1], -12, 24),
    ([7, 6, 2, 0, 4, 4], -28, 48),
]
CHANCES = [round(32768 / (1 + 2 ** (i - 12))) for i in range(25)]


def clip(a, limit):
    return max(-limit, min(a, limit))


def class_of(a):
    return sum(a >= edge for edge in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192))


def context(p, seen):
    return [1024 * p, seen]


def cosines(n):
    t, i = np.ogrid[:n, :n]
    return np.sqrt(np.where(t, 2, 1) / n) * np.cos(np.pi * t * (i + 0.5) / n)


class MelDecoder:
    """`blocks` holds each block's size, its step (None if silent) and its rows of values."""

    def __init__(self, packet):
        self.coder = coder = RangeDecoder(packet[1:])
        self.milliseconds = self.golomb(10) if coder.bits(1) else 1000 * (1 + self.golomb(3))
        self.bandwidth = 11025 if not coder.bits(1) else 8000 if not coder.bits(1) else coder.bits(14)
        self.bands = coder.bits(6) if coder.bits(1) else 64
        self.bitrate = coder.bits(12) if coder.bits(1) else 100 * (1 + self.golomb(2))
        self.frames = 1 + self.milliseconds // 20
        self.odds = []
        for slopes, base, first in PRIORS:
            tables = [[256 * slope * value for value in range(16)] for slope in slopes]
            tables[0] = [entry + 256 * base for entry in tables[0]]
            tables[4][0] = 256 * first
            self.odds.append(tables)
        self.sign = [context(16 + min(c, 12), 48) for c in range(16)]
        self.past = [[0] * 64 for _ in range(2)]
        self.accord = [[0] * 64 for _ in range(4)]
        self.means = []
        self.blocks = list(self.read_blocks())
        self.level = coder.bits(9) / 2 - 130
        if packet[0] != 2 or coder.ended or coder.shifted - len(coder.stream) < 2:
            raise ValueError("not a whole mel packet")

    def golomb(self, k):
        base = 0
        while k < 20 and self.coder.bits(1):
            base, k = base + 2**k, k + 1
        return base + self.coder.bits(k)

    def read_blocks(self):
        adaptive = self.coder.adaptive
        split = [[context(26, 4), context(16, 4)] for _ in range(7)]
        silence = [context(30, 4), context(12, 2)]
        restep = context(30, 4)
        reference = [context(12 if r else 18, 6) for r in range(8)]
        start, last_size, silent, step, span = 0, 6, 0, None, None
        while start < self.frames:
            size = 2
            while size < 6 and start % 2 ** (size + 1) == 0 and start + 2**size < self.frames:
                size += 1
            while size > 2 and adaptive(split[size][last_size < size]):
                size -= 1
            silent = adaptive(silence[silent])
            if silent:
                yield size, None, [[0] * self.bands] * 2**size
            else:
                if step is None or (span != start // 64 and adaptive(restep)):
                    step = self.coder.bits(6)
                span = start // 64
                e = step + 4 * (6 - size)
                unit = [256, 279, 304, 332, 362, 395, 431, 470][e % 8] * 2 ** (e // 8)
                r = 0
                while r + 1 < len(self.means) and adaptive(reference[r]):
                    r += 1
                q = self.read_indices(size)
                rows = [[clip(q[t, k] * unit, 2**22) for k in range(self.bands)] for t in range(2**size)]
                if self.means:
                    rows[0] = [clip(a + b, 2**22) for a, b in zip(rows[0], self.means[r], strict=True)]
                self.means = [rows[0], *self.means[:7]]
                yield size, step, rows
            start, last_size = start + 2**size, size

    def read_indices(self, size):
        q, m, n, g = (defaultdict(int) for _ in range(4))

        def busy(t, first=0):
            return sum(n[t, k] for k in range(first, self.bands))

        for t in range(2**size):
            past = self.past[min(t, 1)]
            clues = [class_of(busy(t - 1)), class_of(busy(t - 2)), class_of(past[0] // 32)]
            if not self.decide(BLOCK_GOES_ON, [*clues, 0, class_of(t), size]):
                break
            trail = 0
            for k in range(self.bands):
                rest = [class_of(trail // 16), class_of(past[k] // 32), class_of(k), class_of(t), size]
                if k in (4, 8, 16, 32) and not self.decide(
                    ROW_GOES_ON, [class_of(busy(t - 1, k) + busy(t - 2, k)), *rest]
                ):
                    break
                near = 3 * (m[t, k - 1] + m[t - 1, k]) + 2 * (m[t, k - 2] + m[t - 2, k])
                near += m[t - 1, k - 1] + m[t - 1, k + 1] + m[t - 1, k + 2]
                first = t == k == 0 and not self.means
                index = self.golomb(5) if first else self.magnitude([class_of(near), *rest])
                m[t, k], n[t, k] = min(index, 15), min(index, 3)
                lean = sum(g[t, j] * self.accord[j][k] for j in range(min(k, 4)))
                if index and self.coder.adaptive(self.sign[class_of(abs(lean) // 16)]) != (lean < 0):
                    index = -index
                q[t, k], g[t, k] = index, clip(index, 2)
                trail += 64 * n[t, k] - trail // 8
            for k in range(self.bands):
                past[k] += 128 * n[t, k] - past[k] // 16
                for j in range(min(k, 4)):
                    if q[t, j] and q[t, k]:
                        self.accord[j][k] += 12 * g[t, j] * g[t, k] - trunc(self.accord[j][k] / 8)
        return q

    def magnitude(self, clues):
        count = 0
        while count < 14 and self.decide(min(count, OVER_MORE), clues):
            count += 1
        return count + self.golomb(2) if count == 14 else count

    def decide(self, kind, clues):
        entries = list(zip(self.odds[kind], clues, strict=True))
        i, part = divmod(clip(sum(table[clue] for table, clue in entries), 49151) + 49152, 4096)
        zero = CHANCES[i] - (CHANCES[i] - CHANCES[i + 1]) * part // 4096
        bit = self.coder.bit(zero)
        for table, clue in entries:
            table[clue] = clip(table[clue] + trunc((zero if bit else zero - 32768) / 128), 49151)
        return bit

    def db(self):
        floor = max(self.level - 60, -130)
        picture = np.full((64, self.frames), float(floor))
        if self.level == -130:
            return picture
        pieces = [
            np.full((2**size, self.bands), floor)
            if step is None
            else -60 + 2 ** (size / 2) / 1024 * cosines(2**size).T @ rows @ cosines(self.bands)
            for size, step, rows in self.blocks
        ]
        middles = 720 * (11725 / 720) ** (np.arange(1, self.bands + 1) / 65) - 700
        cells = np.concatenate(pieces)[: self.frames, middles < self.bandwidth].T
        cells = np.clip(cells, floor, self.level + 50)
        share = np.maximum(0, 1 + (cells - cells.max()) / 20)

        def missing(lift):
            return self.level - 10 * np.log10(np.sum(10 ** ((cells + lift * share) / 10)) / self.frames)

        low, high = -10, 10
        while high - low > 1e-4:
            lift = (low + high) / 2
            low, high = (lift, high) if missing(lift) > 0 else (low, lift)
        picture[: len(cells)] = np.maximum(cells + lift * share + missing(lift), floor)
        return picture
