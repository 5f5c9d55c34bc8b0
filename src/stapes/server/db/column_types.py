"""Values that every clip has, stored as small integers. SQLite spends no byte on a 0 or a 1."""

from sqlalchemy import Dialect, SmallInteger, TypeDecorator

from stapes.tasks.monitor import Severity

_BY_RANK = list(Severity)
_RANKS = {severity: rank for rank, severity in enumerate(_BY_RANK)}


class SeverityRank(TypeDecorator[Severity]):
    """It sorts from `none` up to `danger`."""

    impl, cache_ok = SmallInteger, True

    def process_bind_param(self, value: Severity | None, dialect: Dialect) -> int | None:
        return None if value is None else _RANKS[value]

    def process_result_value(self, value: int | None, dialect: Dialect) -> Severity | None:
        return None if value is None else _BY_RANK[value]


class Tenths(TypeDecorator[float]):
    impl, cache_ok = SmallInteger, True

    def process_bind_param(self, value: float | None, dialect: Dialect) -> int | None:
        return None if value is None else round(10 * value)

    def process_result_value(self, value: int | None, dialect: Dialect) -> float | None:
        return None if value is None else value / 10
