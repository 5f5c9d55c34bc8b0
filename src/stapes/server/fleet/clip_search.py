"""Choosing clips by their verdict and score."""

from sqlalchemy import ColumnElement

from stapes.errors import SettingError
from stapes.server.db.schema import clips
from stapes.server.db.verdicts import ClipVerdict


def judged_as(
    verdict: ClipVerdict | None, min_score: float | None, max_score: float | None
) -> list[ColumnElement[bool]]:
    if min_score is not None and max_score is not None and min_score > max_score:
        raise SettingError(f"the lowest score, {min_score:g}, is above the highest, {max_score:g}")
    chosen = [] if verdict is None else [clips.c.verdict == verdict]
    if min_score is not None:
        chosen.append(clips.c.score >= min_score)
    if max_score is not None:
        chosen.append(clips.c.score <= max_score)
    return chosen
