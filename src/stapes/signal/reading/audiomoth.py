"""The stretches that a triggered AudioMoth skips.

It writes a marker of 256 samples in their place: 32 of +1 or -1, which spell from the lowest bit up how many
such blocks were skipped, and then zeros. At the start and the end of a file it writes plain zeros.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from stapes.signal.reading.decoding import Block
from stapes.util.arrays import Floats

_BITS, _MARKER = 32, 256
_ZEROS = _MARKER - _BITS
_FULL_SCALE = 1 << 15


def has_trigger(tags: Mapping[str, str], name: str) -> bool:
    """Whether this is the file of an AudioMoth that recorded only when it was triggered."""
    comment = tags.get("comment", "")
    told = "AudioMoth" in comment and re.search("threshold|trigger", comment, re.IGNORECASE)
    return bool(told or re.search(r"(?<!\d)\d{6}T\.\w+$", name))


def with_skips(blocks: Iterable[Block], tags: Mapping[str, str], name: str) -> Iterable[Block]:
    """The blocks, with what an AudioMoth skipped made known. Other recordings pass as they are."""
    triggered = has_trigger(tags, name)
    return _expanded(blocks, triggered) if triggered or "AudioMoth" in tags.get("comment", "") else blocks


def _expanded(blocks: Iterable[Block], triggered: bool) -> Iterator[Block]:
    """Plain zeros count as skipped only where a trigger was set: elsewhere they are a dead microphone."""
    held, skipping = Block(np.zeros(0, np.float32), 0), False
    for block in blocks:
        if block.flaw or block.rate != held.rate:
            if len(held.samples):
                yield held
            held = Block(held.samples[:0], block.rate)
        if block.flaw:
            yield block
            continue
        samples, done = np.concatenate([held.samples, block.samples]), 0
        runs = np.flatnonzero(np.diff(samples == 0, prepend=False, append=False)).reshape(-1, 2)
        runs = runs[(runs[:, 1] - runs[:, 0] >= _ZEROS) | (skipping & (runs[:, 0] == 0))]
        for start, end in runs.tolist():
            count = _marked_blocks(samples[max(done, start - _BITS) : start])
            if count or triggered:
                sound_end = start - _BITS if count else start
                if sound_end > done:
                    yield Block(samples[done:sound_end], block.rate)
                skipped = end - start + (count * _MARKER - _ZEROS if count else 0)
                yield Block(samples[:0], block.rate, skipped=skipped)
                done = end
        skipping = triggered and done == len(samples)
        safe = max(done, len(samples) - _MARKER)  # A marker may straddle two blocks.
        if safe > done:
            yield Block(samples[done:safe], block.rate)
        held = Block(samples[safe:], block.rate)
    if len(held.samples):
        yield held


def _marked_blocks(samples: Floats) -> int:
    if len(samples) < _BITS or (np.abs(samples) != 1 / _FULL_SCALE).any():
        return 0
    return int.from_bytes(np.packbits(samples > 0, bitorder="little").tobytes(), "little")
