"""A digest decoder written from docs/formats/digest.md. It shares no code with the package."""

import math

from conformance.reference_range_decoder import RangeDecoder

GROUP_BANDWIDTHS = (11, 12, 14, 17, 19, 22, 25, 28, 32, 36, 41, 46, 52, 58, 65, 72, 80)
SIGNIFICANCE = (17400, 18400, 20300, 23900, 28200, 31100, 32400, 32700)


class Ended(Exception):
    pass


class LineList:
    def __init__(self, room, has_harmonics=False):
        self.has_harmonics = has_harmonics
        self.room, self.bound, self.closed, self.lines = room, 63, False, []
        self.drop = [[16384, 2] for _ in range(6)]


class Decoder:
    def __init__(self, packet):
        self.version = {0x01: 1, 0x0B: 2}[packet[0]]
        self.coder = coder = RangeDecoder(packet[1:])
        self.level = coder.bits(9)
        self.duration = coder.bits(8) if coder.bit(16384) else 136
        self.bandwidth = coder.bits(7) if coder.bit(28672) else 80
        self.groups = 7 + sum(least <= self.bandwidth for least in GROUP_BANDWIDTHS)
        self.steady, self.transient = [0] * 96, [0] * 96
        self.tones, self.impacts, self.turn = LineList(32), LineList(8, self.version == 2), 0
        try:
            self.read_all()
            self.whole = True
        except Ended:
            self.whole = False

    def decided(self, value):
        if self.coder.ended:
            raise Ended
        return value

    def read_all(self):
        steady_contexts, transient_contexts = ([[zero, 14] for zero in SIGNIFICANCE] for _ in range(2))
        for plane in range(15, 0, -1):
            for k in range(4 * self.groups):
                if self.coder.shifted >= 34 + 4 * self.turn:
                    self.take_turn()
                if k < self.groups:
                    self.step(self.transient, transient_contexts, self.steady[k], k, plane)
                self.step(self.steady, steady_contexts, self.transient[k], k, plane)
        while not (self.tones.closed and self.impacts.closed):
            self.take_turn()

    def step(self, coefficients, contexts, other, k, plane):
        half, coder = 2 ** (plane - 1), self.coder
        if coefficients[k]:
            size = abs(coefficients[k]) + (half if self.decided(coder.bit(16384)) else -half)
            coefficients[k] = size if coefficients[k] > 0 else -size
        elif self.decided(coder.adaptive(contexts[min(max(plane + int(math.log2(k + 1)) - 8, 0), 7)])):
            negative = self.decided(coder.bit(26624 if other > 0 else 6144 if other < 0 else 16384))
            coefficients[k] = -3 * half if negative else 3 * half

    def take_turn(self):
        is_tones = self.turn % (3 if self.version == 1 else 2)
        first, second = (self.tones, self.impacts) if is_tones else (self.impacts, self.tones)
        self.read_line(second if first.closed else first)
        if self.version == 2 and self.turn == 2:
            self.read_line(self.impacts)
        self.turn += 1

    def read_line(self, lines):
        coder = self.coder
        if lines.closed:
            return
        if lines.lines:
            size = 0
            while size < 6 and coder.adaptive(lines.drop[size]):
                size += 1
            lines.bound = self.decided(max(0, lines.bound - (2**size + coder.bits(size) - 1)))
        else:
            lines.bound = self.decided(coder.bits(6))
        lines.closed = (
            len(lines.lines) == lines.room or lines.bound == 63 or not self.decided(coder.bit(4096))
        )
        if not lines.closed:
            line = [coder.bits(10), lines.bound] + ([coder.bits(2)] if lines.has_harmonics else [])
            lines.lines.append(self.decided(line))

    def decibels(self, coefficients, below_level):
        bands = 4 * self.groups

        def basis(k, b):
            return math.sqrt((2 if k else 1) / bands) * math.cos(math.pi * k * (b + 0.5) / bands)

        base = self.level / 2 - 130 - below_level
        levels = [
            base + sum(c / 32 * basis(k, b) for k, c in enumerate(coefficients) if c) for b in range(bands)
        ]
        return [max(level, -130) for level in levels] + [-130] * (96 - bands)


def decode(packet):
    """The packet's integers, and what they stand for."""
    read = Decoder(packet)
    integers = {
        "head": [read.level, read.duration, read.bandwidth],
        "whole": read.whole,
        "steady": read.steady,
        "transient": read.transient[:24],
        "tones": {"bound": read.tones.bound, "lines": read.tones.lines},
        "impacts": {"bound": read.impacts.bound, "lines": read.impacts.lines},
    }
    meaning = {
        "level": read.level / 2 - 130,
        "seconds": 10 * 2 ** ((read.duration - 136) / 20),
        "steady": read.decibels(read.steady, 25),
        "transient": read.decibels(read.transient, 15),
        "tones": [720 * 2 ** (position / 288) - 700 for position, _ in read.tones.lines],
        "impacts": [2 * 2 ** (position / 128) for position, *_ in read.impacts.lines],
        "reach": [(1, 2, 4, math.inf)[line[2] if line[2:] else 3] for line in read.impacts.lines],
    }
    return integers, meaning
