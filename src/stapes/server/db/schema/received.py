"""What sensors and people send in: clips, their replays and labels, and readings of the air."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from stapes.server.db.column_types import SeverityRank, Tenths
from stapes.server.db.schema.parts import ID, metadata, needed, numbered, owner, partial_index

clips = numbered(
    "clips",
    # As received.
    owner("sensor"),
    needed("stream", BigInteger),  # Its 64 bits as a signed number: see `signed` and `stream_text`.
    needed("sequence", BigInteger),
    Column("sensor_time", Double),
    needed("start", Double),
    needed("seconds", Double),
    needed("received_at", Double),
    needed("time", Double),  # `sensor_time` if that is credible, and otherwise told from `received_at`.
    needed("codec", Text),
    needed("bytes", Integer),
    Column("latitude", Double),
    Column("longitude", Double),
    # As scored.
    needed("pending", Boolean),
    Column("verdict", Text),  # A `ClipVerdict`.
    Column("reason", Text),  # Why it waits, or was not scored or named.
    Column("level", Double),
    Column("score", Double),
    Column("threshold", Double),
    Column("model_id", ID),
    Column("alarm_id", ID),
    Column("severity", SeverityRank),  # This and the next are the machine's, as it stood after the clip.
    Column("diagnosis", Text),
    Column("trend", Tenths),  # dB against the first baseline.
    Column("laeq", Tenths),  # Null for a machine's digest.
    Column("lafmax", Tenths),  # This and the next come only with tags. Without them, `laeq` is an estimate.
    Column("la90", Tenths),
    Column("source", Text),
    Column("label", Text),  # The best class, even if `unknown`.
    Column("probability", Double),
    Column("unknown", Boolean),
    Column("sound_group", Text),
    Column("pollution", Text),  # related or unrelated
    Column("classifier_id", ID),
    needed("packet", LargeBinary),  # Empty once `quarantine` or retention has taken it.
    UniqueConstraint("sensor_id", "stream", "sequence"),
    Index("clips_by_time", "sensor_id", "time", "id"),
    partial_index("clips_pending", "sensor_id", "id", where="pending"),
    partial_index("clips_waiting", "sensor_id", where="verdict = 'waiting'"),
    partial_index("clips_by_alarm", "alarm_id", "id", where="alarm_id IS NOT NULL"),
)

# Plain digests that are no longer rows of `clips`: see `db.blocks`.
clip_blocks = Table(
    "clip_blocks",
    metadata,
    owner("sensor", primary_key=True),
    Column("stream", BigInteger, primary_key=True),  # These three are a `blocks.grouping.Key`.
    Column("period", BigInteger, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    needed("clips", Integer),
    needed("verdicts", Integer),  # A bit for each that it holds.
    needed("last_sequence", BigInteger),
    *(needed(name, Double) for name in ("first_time", "last_time", "first_arrival", "last_arrival")),
    *(Column(name, Double) for name in ("min_score", "max_score")),
    *(needed(name, BigInteger) for name in ("first_id", "last_id")),
    needed("fork", BigInteger),  # See `blocks.lookup.packed_clip`.
    needed("id_ends", LargeBinary),  # The last two bytes of each clip's id.
    needed("data", LargeBinary),  # See `db.blocks.encoding`.
    Index("clip_blocks_by_first_time", "sensor_id", "first_time", "last_time"),
    Index("clip_blocks_by_last_time", "sensor_id", "last_time", "first_time"),
    Index("clip_blocks_by_arrival", "first_arrival", "last_arrival", "clips"),
    Index("clip_blocks_by_id", "fork", "first_id", "last_id"),
)

# A bit for each sequence number that retention has deleted or emptied: see `ingest.tombstones`.
deleted_clips = Table(
    "deleted_clips",
    metadata,
    owner("sensor", primary_key=True),
    Column("stream", BigInteger, primary_key=True),
    Column("word", BigInteger, primary_key=True),
    needed("bits", BigInteger),
    sqlite_with_rowid=False,
)

# The same for packed LoRaWAN frames, which have a stream each and so would take a row each.
deleted_frames = Table(
    "deleted_frames",
    metadata,
    owner("sensor", primary_key=True),
    Column("period", BigInteger, primary_key=True),  # As in `clip_blocks`.
    needed("identities", LargeBinary),
)

# What arrived and could not become a clip.
set_aside = numbered(
    "set_aside",
    owner("sensor", nullable=True),
    Column("dev_eui", Text),  # Of a LoRaWAN device that is no sensor.
    needed("received_at", Double),
    needed("reason", Text),
    needed("fingerprint", Text),
    needed("data", LargeBinary),  # A record of a `.stapes` file, or the bytes that gave none.
    # A `held_frames.Frame`, which may yet become a clip, has a `device`. Its `data` is the bare packet.
    Column("device", Text),
    Column("fport", Integer),
    Column("stream", BigInteger),
    Column("sequence", BigInteger),
    Column("frame_time", Double),
    UniqueConstraint("fingerprint"),
    Index("set_aside_by_sensor", "sensor_id", "id"),
    partial_index("set_aside_held", "device", "fport", "id", where="device IS NOT NULL"),
)

# A clip asked for again as sound. `packet` is null until it comes.
replays = Table(
    "replays",
    metadata,
    owner("clip", primary_key=True, autoincrement=False),
    owner("sensor"),
    needed("codec", Text),
    needed("requested_at", Double),
    needed("expires_at", Double),
    Column("received_at", Double),
    Column("packet", LargeBinary),
    Index("replays_by_sensor", "sensor_id", "expires_at"),
)

# What a person says that a clip holds. Scoring puts it in place of any model's names.
corrections = Table(
    "corrections",
    metadata,
    owner("clip", primary_key=True, autoincrement=False),
    owner("sensor"),
    *(needed(name, Text) for name in ("label", "source", "pollution", "author")),
    needed("time", Double),
    Index("corrections_by_sensor", "sensor_id", "clip_id"),
)

# Air and weather near a sensor: a station's readings of one quantity in one day of UTC.
air_readings = Table(
    "air_readings",
    metadata,
    owner("sensor", primary_key=True),
    Column("day", BigInteger, primary_key=True),  # When it begins.
    Column("quantity", Text, primary_key=True),
    Column("station", Text, primary_key=True),
    *(needed(name, BigInteger) for name in ("readings", "first", "last")),  # How many, and their times.
    needed("packed", LargeBinary),  # See `air.readings.READING`.
)


def signed(stream: int) -> int:
    """A record's stream as the database holds it."""
    return stream - (stream >> 63 << 64)


def unsigned(stream: int) -> int:
    return stream % (1 << 64)


def stream_text(stream: int) -> str:
    return f"{unsigned(stream):016x}"
