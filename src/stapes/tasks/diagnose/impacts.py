"""Flaws that knock: a bearing's races, balls and cage, and a gear's tooth."""

from typing import NamedTuple

import numpy as np

from stapes.signal.rungs import Lines
from stapes.signal.statistics.impacts import ENVELOPE_RATE, mirrored
from stapes.tasks.diagnose.evidence import SPEED_TOLERANCE, Diagnosis, HealthyClips, healthy_prominence
from stapes.tasks.diagnose.machine import Machine

_SLIP = 0.02  # All that is left to allow for, where the clip itself shows the shaft's speed.
_MEASURING_ERROR = 0.005
_MAINS_BEATS_HZ = (100.0, 120.0)
_HIGHEST_HZ = 490.0
_RACES = ("outer race", "inner race")

# Any rough bearing shows fainter lines at the rates of its sound parts, and the cage's harmonics crowd around
# a ball's rate. The cage and the shaft modulate every other fault, so their own lines prove least.
_CLEAR_DB = {"outer race": 18.0, "inner race": 18.0, "ball": 21.0, "cage": 24.0, "gear tooth": 24.0}
_SLOW_PARTS = ("cage", "gear tooth")
_HARMONIC_DB = 3.0  # What the second harmonic adds to the evidence, and again any higher ones.
_MISFIT_DB = 150.0  # 1.5 dB for each 1% off the rate: a wider search meets more chance lines.
_SIDEBANDS_DB = 9.0  # A modulated line's first sidebands lie within this of it.
_GROWTH_DB = 3.0
# A voice beats at its pitch too. But the pitch wanders, and the syllables give slow lines about as strong.
_WANDERING = 0.06
_SYLLABLES_HZ = 8.0
_VOICE_DB = 6.0


class _Line(NamedTuple):
    hertz: float
    db: float
    reach: float

    @property
    def strength(self) -> float:
        return self.db + _HARMONIC_DB * ((self.reach > 1) + (self.reach > 2))


class _Envelope:
    """One clip's impact rates, beside the rates that the machine's parts have at that clip's speed."""

    def __init__(self, machine: Machine, impacts: Lines) -> None:
        # The series of a version 1 digest are of no certain length, and so prove no harmonics.
        reach = np.ones(len(impacts.hertz)) if impacts.reach is None or impacts.folded else impacts.reach
        self.lines = list(map(_Line, impacts.hertz.tolist(), impacts.prominence.tolist(), reach.tolist()))
        self.bound, self.machine = impacts.rest_below, machine
        turns = [
            line.hertz / order
            for line in self.lines
            for order in (1, 2)
            if _off(line.hertz, order * machine.shaft_hz) <= SPEED_TOLERANCE and not _is_mains(line.hertz)
        ]
        self.hears_shaft = bool(turns)
        self.shaft = turns[0] if turns else machine.shaft_hz
        self.tolerance = _SLIP if turns else SPEED_TOLERANCE
        orders = machine.bearing.orders if machine.bearing else {}
        self.rates = {part: order * self.shaft for part, order in orders.items()}
        if machine.teeth:
            self.rates["gear tooth"] = self.shaft

    def part_of(self, line: _Line) -> str | None:
        """The part at whose rate this line is, unless something else explains it about as well."""
        parts = [part for part in self.rates if self._fits(line, part)]
        if len(parts) > 1:
            parts = [part for part in parts if self.has_sidebands_of(part, line)]
        if len(parts) != 1 or _is_mains(line.hertz):
            return None
        (part,) = parts
        # A rate beyond the envelope's range shows mirrored, or only by the slow lines that come with it.
        for rate in (rate for rate in self.rates.values() if rate > _HIGHEST_HZ):
            if part == "cage" or _off(ENVELOPE_RATE - line.hertz, rate) <= self.tolerance:
                return None
        error = max(_off(line.hertz, self.rates[part]), _MEASURING_ERROR)
        if part != "gear tooth" and self._off_shaft(line.hertz) <= min(2 * error, self.tolerance):
            return None
        return None if self._is_echo(part, line) else part

    def is_clear(self, part: str, line: _Line) -> bool:
        if part in _SLOW_PARTS:
            return line.reach > 1 and line.db >= _CLEAR_DB[part]
        misfit = max(0, _off(line.hertz, self.rates[part]) - _MEASURING_ERROR)
        return line.strength - _MISFIT_DB * misfit >= _CLEAR_DB[part]

    def rivals(self, part: str, line: _Line) -> list[_Line]:
        """Lines that neither this flaw nor the turning machine gives, and of which `line` may be an echo."""
        is_slow = part in _SLOW_PARTS

        def margin(other: _Line) -> float:
            is_like_a_voice = other.hertz < _SYLLABLES_HZ or _off(other.hertz, line.hertz) < _WANDERING
            return _SIDEBANDS_DB if is_slow else _VOICE_DB * is_like_a_voice

        return [
            other
            for other in self.lines
            if other.db > line.db - margin(other)
            and other != line
            and not _is_mains(other.hertz)
            and self._off_shaft(other.hertz) > 2 * _MEASURING_ERROR
            and (is_slow or not (self._is_in_family(other, part, line) or self._fits(other, "cage")))
        ]

    def _fits(self, line: _Line, part: str) -> bool:
        return _off(line.hertz, self.rates[part]) <= self.tolerance

    def _off_shaft(self, hertz: float) -> float:
        """How far a rate is from the nearest multiple of the shaft's speed at which a line is likely."""
        order = max(1, round(hertz / self.shaft))
        is_passing = any(count and order % count == 0 for count in (self.machine.vanes, self.machine.teeth))
        return _off(hertz, order * self.shaft) if self.hears_shaft or order <= 4 or is_passing else np.inf

    def _is_beside(self, other: float, hertz: float, spacing: float) -> bool:
        """Whether `other` is one of the two nearest sidebands on either side."""
        side = round(abs(other - hertz) / spacing)
        slack = _MEASURING_ERROR * hertz + self.tolerance * side * spacing
        return side in (1, 2) and abs(abs(other - hertz) - side * spacing) <= slack

    def _spacing(self, part: str) -> float:
        """A ball passes through the load once in a turn of the cage; a race's flaw follows the shaft."""
        return self.rates["cage"] if part == "ball" else self.shaft

    def _is_in_family(self, other: _Line, part: str, line: _Line) -> bool:
        return any(
            _off(other.hertz, harmonic) <= 2 * _MEASURING_ERROR
            or self._is_beside(other.hertz, harmonic, self._spacing(part))
            for harmonic in (line.hertz, 2 * line.hertz, 3 * line.hertz)
        )

    def has_sidebands_of(self, part: str, line: _Line) -> bool:
        """Where two parts have about one rate, their sidebands tell them apart. An outer race needs none."""
        by_cage, by_shaft = (
            any(self._is_beside(other.hertz, line.hertz, spacing) for other in self.lines)
            for spacing in (self.rates["cage"], self.shaft)
        )
        return {
            "ball": by_cage and not by_shaft,
            "inner race": by_shaft and not by_cage,
            "outer race": not by_cage and self.bound <= line.db - _SIDEBANDS_DB,
        }.get(part, False)

    def _is_echo(self, part: str, line: _Line) -> bool:
        """Whether the line is a sideband or a mirrored harmonic of another's."""
        multiples = [order * other.hertz for other in self.lines if other.db > line.db for order in (2, 3, 4)]
        high = np.array([hertz for hertz in multiples if hertz > ENVELOPE_RATE / 2])
        if len(high) and (np.abs(mirrored(high) - line.hertz) <= _MEASURING_ERROR * high).any():
            return True
        if part in _SLOW_PARTS:
            return False
        for source in {*_RACES, "ball"} - {part}:
            for other in self.lines:
                if (
                    other.strength + _CLEAR_DB[part] >= line.strength + _CLEAR_DB[source] - _HARMONIC_DB
                    and self._fits(other, source)
                    and self._is_beside(line.hertz, other.hertz, self._spacing(source))
                ):
                    return True
        # A sideband can be listed without its own line. It has no harmonics, and fits far better.
        sidebands = [self.rates[race] + side * self.shaft for race in _RACES for side in (-2, -1, 1, 2)]
        nearest = min(_off(line.hertz, hertz) for hertz in sidebands)
        return line.reach == 1 and nearest < _off(line.hertz, self.rates[part]) / 2


def _off(hertz: float, expected: float) -> float:
    return abs(hertz - expected) / max(expected, 1e-9)


def _is_mains(hertz: float) -> bool:
    return any(_off(hertz, beat) <= _MEASURING_ERROR for beat in _MAINS_BEATS_HZ)


def knocking_part(machine: Machine, impacts: Lines, healthy: HealthyClips) -> Diagnosis | None:
    """The part whose rate stands out in one clip, and did not while the machine was healthy."""
    envelope = _Envelope(machine, impacts)

    def is_new(line: _Line) -> bool:
        before = healthy_prominence(healthy.consulted.impacts, line.hertz, SPEED_TOLERANCE * line.hertz)
        return line.db - before >= _GROWTH_DB

    found = [(part, line) for line in envelope.lines if (part := envelope.part_of(line))]
    # A ball that strikes one race harder than the other repeats itself only at every second knock.
    doubles = [_Line(2 * line.hertz, line.db, line.reach // 2) for line in envelope.lines if line.reach > 2]
    for line in doubles:
        if not found and envelope.part_of(line) == "ball" and envelope.has_sidebands_of("ball", line):
            found.append(("ball", line))
    for part, line in sorted(found, key=lambda pair: pair[0] in _SLOW_PARTS):
        if not (envelope.is_clear(part, line) and is_new(line)):
            continue
        if any(map(is_new, envelope.rivals(part, line))):
            return None
        expected = envelope.rates[part] * machine.shaft_hz / envelope.shaft
        return Diagnosis(
            part,
            f"impacts {line.hertz:.3g} times a second{', with harmonics,' if line.reach > 1 else ''} stand "
            f"{line.db:.0f} dB above the noise; this fault gives {expected:.3g} at {machine.rpm:g} rpm",
        )
    return None
