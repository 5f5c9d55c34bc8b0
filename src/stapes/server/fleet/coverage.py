"""Whether the server is watching a sensor now.

A sensor's stored state changes only while the server can store and score. So whatever shows a state selects
`STANDING`, which gives `no_data` and the reason while it cannot. An open alarm still shows as one.
"""

import time
from dataclasses import dataclass

from sqlalchemy import Connection, Double, Text, bindparam, case, cast, select, text

from stapes.server.db.database import upsert
from stapes.server.db.schema import clips, facts, sensors
from stapes.server.fleet.sensor import Sensor

LAPSE_SECONDS = 120
"""How long scoring may pause, and a clip may wait for it."""
NOT_SCORING = "the server is not scoring"
BEHIND = "its latest clips still wait to be scored"


@dataclass
class Outage:
    reason: str = ""
    since: float = 0


outage = Outage()
"""What keeps this process from watching anything. It is in memory, since the database may be the cause."""

SCORED_AT = select(cast(facts.c.value, Double)).where(facts.c.name == "scored_at").scalar_subquery()
WAITING_SINCE = (
    select(clips.c.received_at)
    .where(text("pending"), clips.c.sensor_id == sensors.c.id)
    .order_by(clips.c.id)
    .limit(1)
    .correlate(sensors)
    .scalar_subquery()
)
_REASON = bindparam("outage", callable_=lambda: outage.reason, type_=Text)
_SINCE = bindparam("outage_since", callable_=lambda: outage.since, type_=Double)
_LAPSED = bindparam("lapsed", callable_=lambda: time.time() - LAPSE_SECONDS, type_=Double)
_GAPS = (  # When, why and since when.
    (_REASON != "", _REASON, _SINCE),
    (_LAPSED > SCORED_AT, NOT_SCORING, SCORED_AT),
    (_LAPSED > WAITING_SINCE, BEHIND, WAITING_SINCE),
)

GAP = case(*((when, why) for when, why, _ in _GAPS), else_="")
IS_UNWATCHED = sensors.c.state.not_in(["alarm", "no_data"]) & (GAP != "")
STATE = case((IS_UNWATCHED, "no_data"), else_=sensors.c.state).label("state")
STANDING = (
    STATE,
    case((IS_UNWATCHED, GAP), else_=sensors.c.detail).label("detail"),
    case(
        (IS_UNWATCHED, case(*((when, since) for when, _, since in _GAPS))), else_=sensors.c.state_since
    ).label("state_since"),
)


def as_shown(connection: Connection, sensor: Sensor) -> Sensor:
    """For a page. It must not be saved afterwards."""
    if row := connection.execute(select(*STANDING).where(sensors.c.id == sensor.id)).first():
        sensor.state, sensor.detail, sensor.state_since = row
    return sensor


def note_scoring(connection: Connection, now: float) -> None:
    noting = upsert(connection, facts).values(name="scored_at", value=str(now))
    connection.execute(noting.on_conflict_do_update(index_elements=["name"], set_={"value": str(now)}))
