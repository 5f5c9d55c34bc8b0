"""How long clips and sound are kept, and what a choice would delete. Age counts from arrival."""

from bisect import bisect_left
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, false, func, select

from stapes.errors import SettingError
from stapes.server.db.blocks.lookup import clips_in, keys_of
from stapes.server.db.clip_rows import SOUNDLESS
from stapes.server.db.database import Database
from stapes.server.db.rollups import hour_of
from stapes.server.db.schema import alarms, clip_blocks, clips, corrections, replays
from stapes.server.storage.stored_facts import read_fact, write_fact
from stapes.util.units import DAY

MOST_DAYS = 36_500
FACT = "retention"
"""A `Retention`. Under `reached` are the ids up to which `pruning` has applied it, and under `unscored` the
first clip that it has passed over, with the hour in which it did."""
ALWAYS_KEPT = "Sums, baselines, marks, alarms with their flagged clips, and corrected clips are always kept."

_WINDOWS, _WINDOW_IDS = 100, 2_000
_MOST_OPENED = 500

DISPENSABLE = and_(
    clips.c.alarm_id.is_(None),
    ~select(alarms.c.id)
    .where(alarms.c.sensor_id == clips.c.sensor_id, alarms.c.clip_id == clips.c.id)
    .exists(),
    ~select(corrections.c.clip_id).where(corrections.c.clip_id == clips.c.id).exists(),
)
HOLDS_SOUND = clips.c.codec.not_in(SOUNDLESS) & (clips.c.bytes > 0)


@dataclass(frozen=True)
class Retention:
    """None keeps for good."""

    clips_days: int | None = None
    sound_days: int | None = None

    def __post_init__(self) -> None:
        if any(
            days is not None and not 1 <= days <= MOST_DAYS for days in (self.clips_days, self.sound_days)
        ):
            raise SettingError(f"clips and sound are kept for 1 to {MOST_DAYS:,} days, or for good")

    def cutoffs(self, now: float) -> tuple[int, int]:
        """Clips, and sound, that arrived before these whole hours go. No sound outlives its clip."""
        of_clips, of_sound = (
            hour_of(now - days * DAY) if days else 0 for days in (self.clips_days, self.sound_days)
        )
        return of_clips, max(of_clips, of_sound)

    def __str__(self) -> str:
        sound_days = min(filter(None, (self.clips_days, self.sound_days)), default=None)
        if sound_days == self.clips_days:
            return f"Clips and sound are kept {_period(sound_days)}."
        return f"Clips are kept {_period(self.clips_days)}, and sound {_period(sound_days)}."


@dataclass(frozen=True)
class Loss:
    """What a `Retention` would delete at once."""

    clips: int
    sounds: int
    """Of clips that stay, the packets that hold sound and the replays."""
    estimated: bool
    """Whether these were counted in a sample, as they are beyond 200,000 old clips."""

    def __str__(self) -> str:
        if not (self.clips or self.sounds or self.estimated):
            return "Nothing is old enough to be deleted now."
        about = "about " * self.estimated
        whole = f"{about}{self.clips:,} clip{'s' * (self.clips != 1)}"
        others = "more" if self.clips else f"clip{'s' * (self.sounds != 1)}"
        sound = f"the sound of {about}{self.sounds:,} {others}"
        parts = [whole] * bool(self.clips or not self.sounds) + [sound] * bool(self.sounds)
        return f"This deletes {' and '.join(parts)} now, for good."


def parse_days(text: str) -> int | None:
    """As a person types it. Nothing, or `forever`, keeps for good."""
    days = text.strip().lower().removesuffix("s").removesuffix("day").removesuffix("d").strip()
    if text.strip().lower() in ("", "forever"):
        return None
    if not days.isdecimal() or len(days) > 9:
        raise SettingError(f"give a whole number of days, such as 90, or forever, not {text.strip()[:40]}")
    return int(days)


def retention_of(connection: Connection) -> Retention:
    stored = read_fact(connection, FACT) or {}
    return Retention(stored.get("clips_days"), stored.get("sound_days"))


def set_retention(database: Database, retention: Retention) -> None:
    """A running server begins to apply it within a minute."""
    with database.write() as connection:
        write_fact(connection, FACT, asdict(retention) | {"reached": {"clips": 0, "sound": 0}})


def revisit(connection: Connection, clip_id: int) -> None:
    """Have `pruning` look at the clip again, if it has passed it."""
    if stored := read_fact(connection, FACT, lock=True):
        reached = {walk: min(last, clip_id - 1) for walk, last in stored["reached"].items()}
        write_fact(connection, FACT, stored | {"reached": reached})


def loss_from(connection: Connection, retention: Retention, now: float) -> Loss:
    of_clips, of_sound = retention.cutoffs(now)
    if not of_sound:
        return Loss(0, 0, False)
    stays = clips.c.received_at >= of_clips
    whole, is_rough = _counted(connection, of_clips, ~stays if of_clips else false())
    emptied, is_also_rough = _counted(connection, of_sound, stays & HOLDS_SOUND)
    replayed = connection.scalar(
        select(func.count()).select_from(old_replays(of_sound).where(stays, ~HOLDS_SOUND).subquery())
    )
    packed, is_guessed = _packed_before(connection, of_clips)
    counts = whole + packed, emptied + (replayed or 0)
    if is_rough or is_also_rough or is_guessed:
        whole, emptied = (round(float(f"{count:.2g}")) for count in counts)
        return Loss(whole, emptied, True)
    return Loss(*counts, False)


def old_replays(cutoff: float) -> "Select[*tuple[Any, ...]]":
    return select(replays.c.clip_id).join(clips).where(replays.c.received_at < cutoff, DISPENSABLE)


def _counted(connection: Connection, cutoff: float, chosen: ColumnElement[bool]) -> tuple[int, bool]:
    """Among those that arrived before `cutoff`, and whether it is an estimate. Ids rise with arrival."""

    def is_young(clip_id: int) -> bool:
        arrival = select(clips.c.received_at).where(clips.c.id >= clip_id).order_by(clips.c.id).limit(1)
        return bool((connection.scalar(arrival) or cutoff) >= cutoff)

    first, last = (connection.scalar(select(end(clips.c.id))) or 0 for end in (func.min, func.max))
    old = bisect_left(range(first, last + 1), True, key=is_young)
    counting = (
        select(func.count()).select_from(clips).where(clips.c.received_at < cutoff, chosen, DISPENSABLE)
    )
    if old <= _WINDOWS * _WINDOW_IDS:
        return connection.scalar(counting.where(clips.c.id < first + old + _WINDOW_IDS)) or 0, False
    starts = (first + old * at // _WINDOWS for at in range(_WINDOWS))
    windows = (clips.c.id.between(start, start + _WINDOW_IDS - 1) for start in starts)
    found = sum(connection.scalar(counting.where(window)) or 0 for window in windows)
    return found * old // (_WINDOWS * _WINDOW_IDS), True


def _packed_before(connection: Connection, cutoff: float) -> tuple[int, bool]:
    """Likewise. Blocks that are only partly old are opened or, if they are many, taken to be half so."""
    begun, count = clip_blocks.c.first_arrival < cutoff, select(func.sum(clip_blocks.c.clips))
    whole = int(connection.scalar(count.where(begun, clip_blocks.c.last_arrival < cutoff)) or 0)
    partly = begun & (clip_blocks.c.last_arrival >= cutoff)
    if len(keys := keys_of(connection, partly)) > _MOST_OPENED:
        return whole + int(connection.scalar(count.where(partly)) or 0) // 2, True
    return whole + sum(clip.received_at < cutoff for key in keys for clip in clips_in(connection, key)), False


def _period(days: int | None) -> str:
    return "for good" if days is None else f"for {days:,} day{'s' * (days != 1)}"
