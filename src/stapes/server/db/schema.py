"""The tables. A change here needs a migration in `migrations/versions`, and a new `REVISION`.

Times are Unix seconds. Levels are dB against full scale: `sensors.calibration` is added only for display.
"""

from typing import Any, Literal, TypeAlias

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Row,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

from stapes.server.db.column_types import SeverityRank, Tenths

REVISION = "0010"

AnyRow: TypeAlias = "Row[*tuple[Any, ...]]"
State = Literal["learning", "healthy", "listening", "alarm", "silent", "no_data"]
Task = Literal["auto", "detect", "classify"]
Assessment = Literal["confirmed", "false", "repaired"]
Scope = Literal["sensor", "phone", "lorawan", "read", "admin"]

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_key",
        "uq": "%(table_name)s_%(column_0_N_name)s_unique",
        "fk": "%(table_name)s_%(column_0_name)s_link",
    }
)
_ID = BigInteger().with_variant(Integer, "sqlite")


def _table(name: str, *parts: Any) -> Table:
    """A table whose ids are never used twice."""
    return Table(name, metadata, Column("id", _ID, primary_key=True), *parts, sqlite_autoincrement=True)


def _needed(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _counted(name: str, kind: Any, start: int = 0) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text(str(start)))


def _owner(table: str, **options: Any) -> Column[Any]:
    link = ForeignKey(f"{table}s.id", ondelete="CASCADE")
    return Column(f"{table}_id", _ID, link, **{"nullable": False, **options})


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


# What holds for the whole installation: `identity`, and the id of the `classifier` of all sensors.
facts = Table("facts", metadata, Column("name", Text, primary_key=True), _needed("value", Text))

# Models and weights live in the database, so that every server has them. A row never changes.
models = _table(
    "models",
    _needed("kind", Text),  # The archive's: detector, classifier, or a learned codec's name.
    _needed("name", Text),
    _needed("fingerprint", Text),
    _needed("created_at", Double),
    _needed("data", LargeBinary),
    UniqueConstraint("fingerprint"),
    Index("models_by_kind", "kind"),
)

# Changed only by `fleet.sensor.save`, which counts `revision` up.
sensors = _table(
    "sensors",
    _needed("name", Text),
    _needed("kind", Text),  # sensor, lorawan or phone
    _needed("created_at", Double),
    _needed("revision", BigInteger),
    # What its owner chose.
    Column("group_name", Text),
    Column("site", Text),
    Column("line", Text),
    Column("machine_model", Text),
    Column("muted_at", Double),  # This and the next are set until `assets.muting` ends the mute.
    Column("muted_until", Double),
    _needed("task", Text),
    _needed("baseline_clips", Integer),
    Column("calibration", Double),
    Column("interval", Double),
    Column("dev_eui", Text),
    Column("fport", Integer),
    Column("fport_given", Boolean, nullable=False, server_default=false()),  # Or else the server found it.
    Column("rpm", Double),  # This and the next three describe its machine, so that a part can be named.
    Column("bearing", Text),
    Column("vanes", Integer),
    Column("teeth", Integer),
    Column("zone", Text),  # This and the next three are for a noise survey.
    Column("triggered", Boolean, nullable=False, server_default=false()),  # Loudness chooses all its clips.
    Column("day_limit", Double),
    Column("night_limit", Double),
    Column("latitude", Double),
    Column("longitude", Double),
    Column("model_id", _ID, ForeignKey("models.id")),
    Column("classifier_id", _ID, ForeignKey("models.id")),
    # How it stands.
    _needed("state", Text),
    _needed("detail", Text),
    _needed("state_since", Double),
    _counted("severity", SeverityRank),
    _counted("situation", Integer),  # It rises whenever a confirmation that was shown goes stale.
    Column("alarm_id", _ID),  # The open alarm. It stays open while the sensor is silent or has no data.
    Column("clip_time", Double),  # This and the next five are of the newest clip that was scored.
    Column("score", Double),
    Column("threshold", Double),
    Column("level", Double),
    Column("laeq", Double),
    Column("label", Text),
    _needed("watch", JSON),  # A `SensorState`.
    Column("rescoring", JSON(none_as_null=True)),  # A `rescoring.Progress`, while history is scored again.
    UniqueConstraint("name"),
    UniqueConstraint("dev_eui"),
)

# What each machine's `Monitor` remembers beside its model. Only scoring and actions read it.
monitors = Table(
    "monitors",
    metadata,
    _owner("sensor", primary_key=True, autoincrement=False),
    _needed("state", LargeBinary),
)

# The detectors that each sensor has had. They hold its packets, and so go with the last sensor that had them.
sensor_models = Table(
    "sensor_models",
    metadata,
    _owner("sensor", primary_key=True),
    _owner("model", primary_key=True),
    Index("sensor_models_by_model", "model_id"),
)

# A LoRaWAN sensor's uplinks on all ports, and those that its frame counter shows to be missing.
frame_counts = Table(
    "frame_counts",
    metadata,
    _owner("sensor", primary_key=True, autoincrement=False),
    _needed("received_frames", BigInteger),
    _needed("lost_frames", BigInteger),
    _needed("runs", JSON),  # The latest few `frame_counts.Run`.
)

# What ingest knows of a sensor. It is kept apart so that ingest never waits for a claimed sensor.
contacts = Table(
    "contacts",
    metadata,
    _owner("sensor", primary_key=True, autoincrement=False),
    _needed("seen_at", Double),
    Column("clip_at", Double),  # When a new clip last arrived.
    _counted("refused", Integer),  # Messages in a row since then, of which all was set aside.
    Column("gap", Double),  # The longest recent pause between messages.
    Column("heartbeat", JSON(none_as_null=True)),  # The fields of the latest `protocol.Heartbeat`.
    Column("deleted_until", Double),  # The time of its latest clip that retention has deleted or emptied.
)

clips = _table(
    "clips",
    # As received.
    _owner("sensor"),
    _needed("stream", BigInteger),  # Its 64 bits as a signed number: see `signed` and `stream_text`.
    _needed("sequence", BigInteger),
    Column("sensor_time", Double),
    _needed("start", Double),
    _needed("seconds", Double),
    _needed("received_at", Double),
    _needed("time", Double),  # `sensor_time` if that is credible, and otherwise told from `received_at`.
    _needed("codec", Text),
    _needed("bytes", Integer),
    Column("latitude", Double),
    Column("longitude", Double),
    # As scored.
    _needed("pending", Boolean),
    Column("verdict", Text),  # A `ClipVerdict`.
    Column("reason", Text),  # Why it waits, or was not scored or named.
    Column("level", Double),
    Column("score", Double),
    Column("threshold", Double),
    Column("model_id", _ID),
    Column("alarm_id", _ID),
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
    Column("classifier_id", _ID),
    _needed("packet", LargeBinary),  # Empty once `quarantine` or retention has taken it.
    UniqueConstraint("sensor_id", "stream", "sequence"),
    Index("clips_by_time", "sensor_id", "time", "id"),
    _partial("clips_pending", "sensor_id", "id", where="pending"),
    _partial("clips_waiting", "sensor_id", where="verdict = 'waiting'"),
    _partial("clips_by_alarm", "alarm_id", "id", where="alarm_id IS NOT NULL"),
)

# A bit for each sequence number that retention has deleted or emptied: see `ingest.tombstones`.
deleted_clips = Table(
    "deleted_clips",
    metadata,
    _owner("sensor", primary_key=True),
    Column("stream", BigInteger, primary_key=True),
    Column("block", BigInteger, primary_key=True),
    _needed("bits", BigInteger),
    sqlite_with_rowid=False,
)

# What arrived and could not become a clip.
set_aside = _table(
    "set_aside",
    _owner("sensor", nullable=True),
    Column("dev_eui", Text),  # Of a LoRaWAN device that is no sensor.
    _needed("received_at", Double),
    _needed("reason", Text),
    _needed("fingerprint", Text),
    _needed("data", LargeBinary),  # A record of a `.stapes` file, or the bytes that gave none.
    # A `held_frames.Frame`, which may yet become a clip, has a `device`. Its `data` is the bare packet.
    Column("device", Text),
    Column("fport", Integer),
    Column("stream", BigInteger),
    Column("sequence", BigInteger),
    Column("frame_time", Double),
    UniqueConstraint("fingerprint"),
    Index("set_aside_by_sensor", "sensor_id", "id"),
    _partial("set_aside_held", "device", "fport", "id", where="device IS NOT NULL"),
)

# A clip asked for again as sound. `packet` is null until it comes.
replays = Table(
    "replays",
    metadata,
    _owner("clip", primary_key=True, autoincrement=False),
    _owner("sensor"),
    _needed("codec", Text),
    _needed("requested_at", Double),
    _needed("expires_at", Double),
    Column("received_at", Double),
    Column("packet", LargeBinary),
    Index("replays_by_sensor", "sensor_id", "expires_at"),
)

alarms = _table(
    "alarms",
    _owner("sensor"),
    _needed("raised_at", Double),
    _needed("started_at", Double),  # This and the next are the times of its first and last flagged clips.
    _needed("last_at", Double),
    _needed("clips", Integer),
    _needed("clip_id", _ID),  # Its worst clip, of which the next two tell.
    _needed("score", Double),
    _needed("threshold", Double),
    _needed("explanation", Text),
    _counted("severity", SeverityRank, 2),
    Column("danger_at", Double),  # The time of the clip with which it first became a danger.
    Column("recovering", Boolean, nullable=False, server_default=false()),
    Column("diagnosis", Text),
    Column("evidence", Text),
    Column("markable", Text),  # The sound that marking as normal would take.
    _needed("model_id", _ID),
    Column("acknowledged_at", Double),
    Column("acknowledged_by", Text),
    Column("ended_at", Double),
    Column("ended_by", Text),
    Column("outcome", Text),  # recovered, normal or relearned
    Column("assessment", Text),  # What a person found: an `Assessment`.
    Column("assessed_at", Double),
    Index("alarms_by_sensor", "sensor_id", "id"),
    _partial("alarms_open", "sensor_id", where="ended_at IS NULL", unique=True),
)

# Who did what to a sensor, and what people noted. A row never changes.
log_entries = _table(
    "log_entries",
    _owner("sensor"),
    Column("alarm_id", _ID),
    _needed("time", Double),
    Column("author", Text),  # Null for the server itself.
    _needed("action", Text),
    _needed("text", Text),
    _needed("note", Text),
    Index("log_entries_by_sensor", "sensor_id", "id"),
    Index("log_entries_by_alarm", "alarm_id"),
)

# Sums over a sensor's scored clips by `time`. The mean level is 10 log10(energy / heard_seconds).
hours = Table(
    "hours",
    metadata,
    _owner("sensor", primary_key=True),
    Column("hour", BigInteger, primary_key=True),  # When it begins.
    *(_needed(name, BigInteger) for name in ("clips", "bytes", "scored", "flagged", "silent")),
    *(_needed(name, BigInteger) for name in ("named", "unknown", "related", "unrelated")),
    *(_needed(name, Double) for name in ("heard_seconds", "energy", "score_sum", "threshold_sum")),
    *(_needed(name, Double) for name in ("named_seconds", "related_seconds", "related_energy")),
    _counted("trend_clips", BigInteger),
    _counted("trend_sum", Double),
    Column("score_max", Double),
    Column("level_max", Double),
    Index("hours_by_hour", "hour"),
    _partial("hours_with_trend", "sensor_id", "hour", where="trend_clips > 0"),
)

# The same for each label. Unknown sound has none. Scoring history again can leave a row with no clips.
hour_labels = Table(
    "hour_labels",
    metadata,
    _owner("sensor", primary_key=True),
    Column("hour", BigInteger, primary_key=True),
    Column("label", Text, primary_key=True),
    _needed("clips", BigInteger),
    _needed("seconds", Double),
    _needed("energy", Double),
)

# A-weighted sums over the clips of places, made by `survey.summing`. Time that clips share counts once.
quarters = Table(
    "quarters",
    metadata,
    _owner("sensor", primary_key=True),
    Column("start", BigInteger, primary_key=True),
    _needed("clips", Integer),
    _needed("estimated", Integer),  # Those that gave only an estimate of LAeq.
    _needed("seconds", Double),  # This, `energy` and `levels` leave out the clips that loudness chose.
    _needed("energy", Double),
    _needed("triggered_seconds", Double),
    *(_needed(name, Double) for name in ("named_seconds", "sorted_seconds", "related_seconds")),
    Column("lafmax", Double),  # An estimated LAeq stands in for it. Null if the microphone was dead.
    Column("loudest_id", _ID),
    _needed("levels", LargeBinary),  # See `survey.percentiles`.
    _needed("events", JSON),  # A few `SoundEvent`.
    Index("quarters_by_start", "start"),
)

# The same for each source and label, triggered clips included. An empty one stands for none.
quarter_sounds = Table(
    "quarter_sounds",
    metadata,
    _owner("sensor", primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("label", Text, primary_key=True),
    _needed("seconds", Double),
    _needed("energy", Double),
    Index("quarter_sounds_by_start", "start", "label", "seconds"),
)

# What phones heard at each place in a quarter hour, summed from clips that have since been deleted.
place_sums = Table(
    "place_sums",
    metadata,
    _owner("sensor", primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("latitude", Double, primary_key=True),
    Column("longitude", Double, primary_key=True),
    Column("source", Text, primary_key=True),
    _needed("clips", Integer),
    _needed("seconds", Double),
    _needed("energy", Double),
)

# Air and weather near a sensor, each in the unit of its `air.quantities.Quantity`.
air_readings = Table(
    "air_readings",
    metadata,
    _owner("sensor", primary_key=True),
    Column("quantity", Text, primary_key=True),
    Column("time", BigInteger, primary_key=True),  # Of an hour's mean, the middle of that hour.
    Column("station", Text, primary_key=True),
    _needed("value", Double),
)

# What a person says that a clip holds. Scoring puts it in place of any model's names.
corrections = Table(
    "corrections",
    metadata,
    _owner("clip", primary_key=True, autoincrement=False),
    _owner("sensor"),
    *(_needed(name, Text) for name in ("label", "source", "pollution", "author")),
    _needed("time", Double),
    Index("corrections_by_sensor", "sensor_id", "clip_id"),
)

# What happened to sensors, as it is told to the outside. It outlives a removed sensor.
events = _table(
    "events",
    _needed("sensor_id", _ID),
    _needed("time", Double),
    _needed("kind", Text),
    _needed("message", JSON),
    Index("events_by_sensor", "sensor_id", "id"),
    Index("events_by_time", "time"),
)

# Where events go. Of an address that a server is given as an option, only the hash is kept.
channels = _table(
    "channels",
    _needed("fingerprint", Text),
    _needed("kind", Text),  # A `Channel.kind`.
    _needed("name", Text),
    _needed("seen_at", Double),  # When a server last had it among its settings.
    _needed("busy_until", Double),  # A server is sending, or the next try is not due.
    _needed("failures", Integer),
    Column("error", Text),
    Column("sent_at", Double),
    Column("address", Text),  # With its secrets. It is never shown.
    Column("form", JSON(none_as_null=True)),  # What was typed to make it, without the secrets.
    Column("site", Text),  # Where its maker reached the dashboard, for links.
    Column("group_names", JSON(none_as_null=True)),  # Null takes every sensor.
    _counted("least_severity", SeverityRank, 2),
    UniqueConstraint("fingerprint"),
)

# The queue: a row for each event that a channel has yet to get.
deliveries = Table(
    "deliveries",
    metadata,
    _owner("channel", primary_key=True),
    _owner("event", primary_key=True),
    Index("deliveries_by_event", "event_id"),
)

# Events that a channel refused, or that waited too long. They stay until sent again or dismissed.
undelivered = Table(
    "undelivered",
    metadata,
    _owner("channel", primary_key=True),
    _owner("event", primary_key=True),
    _needed("error", Text),
    Index("undelivered_by_event", "event_id"),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    _needed("name", Text),
    _needed("scope", Text),
    _owner("sensor", nullable=True),
    _needed("hash", LargeBinary),
    _needed("public_key", LargeBinary),
    _needed("created_at", Double),
    Column("revoked_at", Double),
    Index("tokens_by_sensor", "sensor_id"),
)

# More about a token of the scope `phone`. One without a row takes no sound.
phone_links = Table(
    "phone_links",
    metadata,
    Column("token_id", Text, ForeignKey("tokens.id", ondelete="CASCADE"), primary_key=True),
    _needed("takes_sound", Boolean),
    _needed("note", Text),
    Column("used_at", Double),  # When a clip last came.
)

# What phones download to run the tagger.
phone_files = Table(
    "phone_files",
    metadata,
    Column("role", Text, primary_key=True),  # model, outputs, script or module
    _needed("sha256", Text),
    _needed("bytes", BigInteger),
    _needed("packed", LargeBinary),  # With gzip.
)

users = _table(
    "users",
    _needed("name", Text),
    _needed("scope", Text),  # read or admin
    _needed("password", Text),  # scrypt's parameters, the salt and the hash.
    _needed("created_at", Double),
    UniqueConstraint("name"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("hash", LargeBinary, primary_key=True),
    _owner("user"),
    _needed("expires_at", Double),
)

# The forms that a session has sent. `answer` is null while one is carried out, and empty once it is old.
submissions = Table(
    "submissions",
    metadata,
    Column("id", Text, primary_key=True),
    _needed("time", Double),
    Column("answer", LargeBinary),  # Encrypted.
)

login_attempts = _table(
    "login_attempts", _needed("address", Text), _needed("user_name", Text), _needed("time", Double)
)


def signed(stream: int) -> int:
    """A record's stream as the database holds it."""
    return stream - (stream >> 63 << 64)


def unsigned(stream: int) -> int:
    return stream % (1 << 64)


def stream_text(stream: int) -> str:
    return f"{unsigned(stream):016x}"
