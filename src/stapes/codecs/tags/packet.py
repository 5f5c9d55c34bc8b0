"""The bits of a `tags` packet: plain fields, the most telling first. docs/formats/tags.md specifies them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from stapes.errors import PacketError

MIN_BYTES = 11
MAX_BYTES = 222
TOP_SCORE = 14
LOWEST_SCORE = -11
RANKED_CLASSES = 4
"""The strongest classes keep their exact order. Later ones of equal score go by their index."""
BANDS = 28
NO_BAND = 124
"""This and the three values above it mean that a band was not measured, or is too faint to code."""

_BANDS_FROM_CENTISECONDS = 100  # The spectra of shorter clips, in a row, would be a spectrogram.
_CLASSES = 527
_END = _CLASSES  # The symbol that ends the list of classes.
_SHORT_SYMBOLS = 496  # These take 9 bits, and the other 32 take 10.
_ROTATION = 271  # Gives the long symbols to genres of music.
_USUAL_CENTISECONDS = tuple(100 * whole for whole in (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30, 60, 120, 300))
_NO_GAP = "000"  # Says that the score falls, or that the list ends.
_RUN_ENDS = (72, 248, 680, 1768)  # A run of classes ends once the body has this many bits.


@dataclass
class Fields:
    """The integers of a packet."""

    centiseconds: int
    laeq: int
    rise: int
    """From LAeq up to LAFmax."""
    drop: int
    """From LAeq down to LA90."""
    classes: list[int] = field(default_factory=list)
    scores: list[int] = field(default_factory=list)
    """They never rise."""
    tagger: int | None = None
    bands: list[int] = field(default_factory=list)
    """Each band's A-weighted level below LAeq, in half dB. Those past the first `fine_bands` lack 2 bits."""
    fine_bands: int = 0
    whole: bool = False
    """Whether the bytes held all that the encoder had."""


def write_body(fields: Fields, size: int, measure_bands: Callable[[], Sequence[int]]) -> bytes:
    """The stream, cut to `size` bytes. The bands are measured only if it gets as far as them."""
    bits = ""
    for code in _stream(fields, measure_bands):
        bits += code
        if len(bits) >= 8 * size:
            break
    length = min(size, max(MIN_BYTES - 1, -(-len(bits) // 8)))
    return int(bits[: 8 * length].ljust(8 * length, "0"), 2).to_bytes(length)


def _stream(fields: Fields, measure_bands: Callable[[], Sequence[int]]) -> Iterator[str]:
    codes, length = _class_codes(fields.classes, fields.scores), 0
    for part, run_end in zip(_fixed_parts(fields, measure_bands), _RUN_ENDS, strict=True):
        length += len(part)
        yield part
        while length < run_end and (code := next(codes, "")):
            length += len(code)
            yield code


def _fixed_parts(fields: Fields, measure_bands: Callable[[], Sequence[int]]) -> Iterator[str]:
    """What stands before each run of classes."""
    if fields.centiseconds in _USUAL_CENTISECONDS:
        duration = f"{_USUAL_CENTISECONDS.index(fields.centiseconds):04b}"
    else:
        duration = f"1111{fields.centiseconds:016b}"
    yield f"{duration}{fields.laeq:010b}{fields.rise:06b}{fields.drop:07b}"
    yield f"{fields.tagger:08b}"
    bands = measure_bands() if fields.centiseconds >= _BANDS_FROM_CENTISECONDS else ()
    yield "".join(f"{band >> 2:05b}" for band in bands)
    yield "".join(f"{band & 3:02b}" for band in bands if band < NO_BAND)


def _class_codes(classes: Sequence[int], scores: Sequence[int]) -> Iterator[str]:
    for rank, (index, score) in enumerate(zip(classes, scores, strict=True)):
        step = (scores[rank - 1] if rank else TOP_SCORE) - score
        symbol = _symbol_code((index - _ROTATION) % _CLASSES)
        if rank == 0:
            yield f"{symbol}{step:05b}"
        elif rank < RANKED_CLASSES:
            yield f"{symbol}{'1' * (step >> 2)}0{step & 3:02b}"
        elif step:
            yield f"{_NO_GAP}{symbol}{'1' * (step - 1)}0"
        else:
            yield _gap_code((index - classes[rank - 1]) % _CLASSES)
    yield _NO_GAP * (len(classes) >= RANKED_CLASSES) + _symbol_code(_END)


def _gap_code(gap: int) -> str:
    """An exponential Golomb code. Related sounds are neighbours in AudioSet, so most gaps are small."""
    digits = f"{gap + 4:b}"[1:]
    return f"{'1' * (len(digits) - 2)}0{digits}"


def _symbol_code(symbol: int) -> str:
    return f"{symbol:09b}" if symbol < _SHORT_SYMBOLS else f"{symbol + _SHORT_SYMBOLS:010b}"


class _Reader:
    """Raises `EOFError` at the first field that the bytes do not hold whole."""

    def __init__(self, body: bytes) -> None:
        self._bits = f"{int.from_bytes(body):0{8 * len(body)}b}"
        self.position = 0

    def bits(self, count: int) -> int:
        start, self.position = self.position, self.position + count
        if self.position > len(self._bits):
            raise EOFError
        return int(self._bits[start : self.position], 2)

    def ones(self) -> int:
        start, self.position = self.position, self._bits.find("0", self.position) + 1
        if not self.position:
            raise EOFError
        return self.position - 1 - start

    def gap(self) -> int:
        digits = self.ones() + 2
        return (1 << digits) + self.bits(digits) - 4


def read_head(body: bytes) -> Fields:
    """The duration and the levels, which every packet holds."""
    return _read_head(_reader_of(body))


def read_body(body: bytes) -> Fields:
    reader = _reader_of(body)
    fields = _read_head(reader)
    with suppress(EOFError):
        ended = _read_classes(reader, fields, _RUN_ENDS[0])
        fields.tagger = reader.bits(8)
        ended = ended or _read_classes(reader, fields, _RUN_ENDS[1])
        for _ in range(BANDS if fields.centiseconds >= _BANDS_FROM_CENTISECONDS else 0):
            fields.bands.append(reader.bits(5) << 2)
        ended = ended or _read_classes(reader, fields, _RUN_ENDS[2])
        for index, band in enumerate(fields.bands):
            fields.bands[index] += reader.bits(2) if band < NO_BAND else 0
            fields.fine_bands += 1
        fields.whole = ended or _read_classes(reader, fields, _RUN_ENDS[3])
    if len(set(fields.classes)) < len(fields.classes) or min(fields.scores, default=0) < LOWEST_SCORE:
        raise PacketError("the tags packet is damaged: it repeats a class, or a score is out of range")
    return fields


def _reader_of(body: bytes) -> _Reader:
    if not MIN_BYTES <= 1 + len(body) <= MAX_BYTES:
        raise PacketError(f"a tags packet has {MIN_BYTES} to {MAX_BYTES} bytes, not {1 + len(body)}")
    return _Reader(body)


def _read_head(reader: _Reader) -> Fields:
    usual = reader.bits(4)
    centiseconds = _USUAL_CENTISECONDS[usual] if usual < len(_USUAL_CENTISECONDS) else reader.bits(16)
    if not 10 <= centiseconds <= 60_000:
        raise PacketError(f"the tags packet is damaged: it claims to last {centiseconds / 100:g} s")
    return Fields(centiseconds, reader.bits(10), reader.bits(6), reader.bits(7))


def _read_classes(reader: _Reader, fields: Fields, run_end: int) -> bool:
    """Read one run. Returns whether it ended the list."""
    classes, scores = fields.classes, fields.scores
    while reader.position < run_end:
        if len(classes) >= RANKED_CLASSES and (gap := reader.gap()):
            classes.append((classes[-1] + gap) % _CLASSES)
            scores.append(scores[-1])
            continue
        symbol = reader.bits(9)
        if symbol >= _SHORT_SYMBOLS:
            symbol = 2 * symbol + reader.bits(1) - _SHORT_SYMBOLS
            if symbol == _END:
                return True
        if len(scores) >= RANKED_CLASSES:
            score = scores[-1] - 1 - reader.ones()
        elif scores:
            score = scores[-1] - 4 * reader.ones() - reader.bits(2)
        else:
            score = TOP_SCORE - reader.bits(5)
        classes.append((symbol + _ROTATION) % _CLASSES)
        scores.append(score)
    return False
