"""The sensors, their models and their alarms."""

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
    Table,
    Text,
    UniqueConstraint,
    false,
)

from stapes.server.db.column_types import SeverityRank
from stapes.server.db.schema.parts import ID, counted, metadata, needed, numbered, owner, partial_index

# What holds for the whole installation: `identity`, and the id of the `classifier` of all sensors.
facts = Table("facts", metadata, Column("name", Text, primary_key=True), needed("value", Text))

# Models and weights live in the database, so that every server has them. A row never changes.
models = numbered(
    "models",
    needed("kind", Text),  # The archive's: detector, classifier, or a learned codec's name.
    needed("name", Text),
    needed("fingerprint", Text),
    needed("created_at", Double),
    needed("data", LargeBinary),
    UniqueConstraint("fingerprint"),
    Index("models_by_kind", "kind"),
)

# Changed only by `fleet.sensor.save`, which counts `revision` up.
sensors = numbered(
    "sensors",
    needed("name", Text),
    needed("kind", Text),  # sensor, lorawan or phone
    needed("created_at", Double),
    needed("revision", BigInteger),
    # What its owner chose.
    Column("group_name", Text),
    Column("site", Text),
    Column("line", Text),
    Column("machine_model", Text),
    Column("muted_at", Double),  # This and the next are set until `assets.muting` ends the mute.
    Column("muted_until", Double),
    needed("task", Text),
    needed("baseline_clips", Integer),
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
    Column("model_id", ID, ForeignKey("models.id")),
    Column("classifier_id", ID, ForeignKey("models.id")),
    # How it stands.
    needed("state", Text),
    needed("detail", Text),
    needed("state_since", Double),
    counted("severity", SeverityRank),
    counted("situation", Integer),  # It rises whenever a confirmation that was shown goes stale.
    Column("alarm_id", ID),  # The open alarm. It stays open while the sensor is silent or has no data.
    Column("clip_time", Double),  # This and the next five are of the newest clip that was scored.
    Column("score", Double),
    Column("threshold", Double),
    Column("level", Double),
    Column("laeq", Double),
    Column("label", Text),
    needed("watch", JSON),  # A `SensorState`.
    Column("rescoring", JSON(none_as_null=True)),  # A `rescoring.Progress`, while history is scored again.
    UniqueConstraint("name"),
    UniqueConstraint("dev_eui"),
    partial_index("sensors_rescoring", "id", where="rescoring IS NOT NULL"),
)

# What each machine's `Monitor` remembers beside its model. Only scoring and actions read it.
monitors = Table(
    "monitors",
    metadata,
    owner("sensor", primary_key=True, autoincrement=False),
    needed("state", LargeBinary),
)

# The detectors that each sensor has had. They hold its packets, and so go with the last sensor that had them.
sensor_models = Table(
    "sensor_models",
    metadata,
    owner("sensor", primary_key=True),
    owner("model", primary_key=True),
    Index("sensor_models_by_model", "model_id"),
)

# A LoRaWAN sensor's uplinks on all ports, and those that its frame counter shows to be missing.
frame_counts = Table(
    "frame_counts",
    metadata,
    owner("sensor", primary_key=True, autoincrement=False),
    needed("received_frames", BigInteger),
    needed("lost_frames", BigInteger),
    needed("runs", Text),  # The latest few `frame_counts.CounterRun`, as JSON.
)

# What ingest knows of a sensor. It is kept apart so that ingest never waits for a claimed sensor.
contacts = Table(
    "contacts",
    metadata,
    owner("sensor", primary_key=True, autoincrement=False),
    needed("seen_at", Double),
    Column("clip_at", Double),  # When a new clip last arrived.
    counted("refused", Integer),  # Messages in a row since then, of which all was set aside.
    Column("gap", Double),  # The longest recent pause between messages.
    Column("heartbeat", JSON(none_as_null=True)),  # The fields of the latest `protocol.Heartbeat`.
    Column("deleted_until", Double),  # The time of its latest clip that retention has deleted or emptied.
    counted("packings", BigInteger),  # It rises with each change of the sensor's `clip_blocks`.
    # These three spare ingest a look into the blocks for a clip that must be new.
    Column("packed_stream", BigInteger),  # That of the block that was written last.
    Column("packed_sequence", BigInteger),  # The highest that is packed of that stream.
    Column("packed_until", Double),  # The time of its latest LoRaWAN frame that has been packed.
)

alarms = numbered(
    "alarms",
    owner("sensor"),
    needed("raised_at", Double),
    needed("started_at", Double),  # This and the next are the times of its first and last flagged clips.
    needed("last_at", Double),
    needed("clips", Integer),
    needed("clip_id", ID),  # Its worst clip, of which the next two tell.
    needed("score", Double),
    needed("threshold", Double),
    needed("explanation", Text),
    counted("severity", SeverityRank, 2),
    Column("danger_at", Double),  # The time of the clip with which it first became a danger.
    Column("recovering", Boolean, nullable=False, server_default=false()),
    Column("diagnosis", Text),
    Column("evidence", Text),
    Column("markable", Text),  # The sound that marking as normal would take.
    needed("model_id", ID),
    Column("acknowledged_at", Double),
    Column("acknowledged_by", Text),
    Column("ended_at", Double),
    Column("ended_by", Text),
    Column("outcome", Text),  # recovered, normal or relearned
    Column("assessment", Text),  # What a person found: an `Assessment`.
    Column("assessed_at", Double),
    Index("alarms_by_sensor", "sensor_id", "id"),
    partial_index("alarms_open", "sensor_id", where="ended_at IS NULL", unique=True),
)

# Who did what to a sensor, and what people noted. A row never changes.
log_entries = numbered(
    "log_entries",
    owner("sensor"),
    Column("alarm_id", ID),
    needed("time", Double),
    Column("author", Text),  # Null for the server itself.
    needed("action", Text),
    needed("text", Text),
    needed("note", Text),
    Index("log_entries_by_sensor", "sensor_id", "id"),
    Index("log_entries_by_alarm", "alarm_id"),
)
