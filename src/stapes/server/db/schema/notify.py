"""Events, the channels that they go to, and the queue between them."""

from sqlalchemy import JSON, Column, Double, Index, Integer, Table, Text, UniqueConstraint

from stapes.server.db.column_types import SeverityRank
from stapes.server.db.schema.parts import ID, counted, metadata, needed, numbered, owner

# What happened to sensors, as it is told to the outside. It outlives a removed sensor.
events = numbered(
    "events",
    needed("sensor_id", ID),
    needed("time", Double),
    needed("kind", Text),
    needed("message", JSON),
    Index("events_by_sensor", "sensor_id", "id"),
    Index("events_by_time", "time"),
)

# Where events go. Of an address that a server is given as an option, only the hash is kept.
channels = numbered(
    "channels",
    needed("fingerprint", Text),
    needed("kind", Text),  # A `Channel.kind`.
    needed("name", Text),
    needed("seen_at", Double),  # When a server last had it among its settings.
    needed("busy_until", Double),  # A server is sending, or the next try is not due.
    needed("failures", Integer),
    Column("error", Text),
    Column("sent_at", Double),
    Column("address", Text),  # With its secrets. It is never shown.
    Column("form", JSON(none_as_null=True)),  # What was typed to make it, without the secrets.
    Column("site", Text),  # Where its maker reached the dashboard, for links.
    Column("group_names", JSON(none_as_null=True)),  # Null takes every sensor.
    counted("least_severity", SeverityRank, 2),
    UniqueConstraint("fingerprint"),
)

# The queue: a row for each event that a channel has yet to get.
deliveries = Table(
    "deliveries",
    metadata,
    owner("channel", primary_key=True),
    owner("event", primary_key=True),
    Index("deliveries_by_event", "event_id"),
)

# Events that a channel refused, or that waited too long. They stay until sent again or dismissed.
undelivered = Table(
    "undelivered",
    metadata,
    owner("channel", primary_key=True),
    owner("event", primary_key=True),
    needed("error", Text),
    Index("undelivered_by_event", "event_id"),
)
