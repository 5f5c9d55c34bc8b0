"""A range decoder written from docs/formats/range-coder.md. It shares no code with the package."""


class RangeDecoder:
    def __init__(self, stream):
        self.stream = stream
        self.shifted = 0
        self.ended = False
        self.range = 2**32 - 1
        self.low = self.high = 0
        for _ in range(4):
            self._shift()
        self.low, self.high = min(self.low, 2**32 - 2), min(self.high, 2**32 - 2)

    def _shift(self):
        present = self.shifted < len(self.stream)
        self.low = 256 * self.low + (self.stream[self.shifted] if present else 0)
        self.high = 256 * self.high + (self.stream[self.shifted] if present else 255)
        self.shifted += 1

    def bit(self, zero):
        split = self.range // 32768 * zero
        if self.low < split <= self.high:
            self.ended = True
        if self.ended:
            return 0
        bit = int(self.low >= split)
        if bit:
            self.range, self.low, self.high = self.range - split, self.low - split, self.high - split
        else:
            self.range = split
        while self.range < 2**24:
            self.range *= 256
            self._shift()
        return bit

    def bits(self, count):
        number = 0
        for _ in range(count):
            number = 2 * number + self.bit(16384)
        return number

    def adaptive(self, context):
        """`context` is a list, `[zero, seen]`, and is updated in place."""
        zero, seen = context
        bit = self.bit(zero)
        zero += -(zero // (seen + 2)) if bit else (32768 - zero) // (seen + 2)
        context[:] = min(max(zero, 32), 32736), min(seen + 1, 126)
        return bit
