"""Sums over clips, which outlive them."""

from sqlalchemy import JSON, BigInteger, Column, Double, Index, Integer, LargeBinary, Table, Text

from stapes.server.db.schema.parts import ID, counted, metadata, needed, owner, partial_index

# Sums over a sensor's scored clips by `time`. The mean level is 10 log10(energy / heard_seconds).
hours = Table(
    "hours",
    metadata,
    owner("sensor", primary_key=True),
    Column("hour", BigInteger, primary_key=True),  # When it begins.
    *(needed(name, BigInteger) for name in ("clips", "bytes", "scored", "flagged", "silent")),
    *(needed(name, BigInteger) for name in ("named", "unknown", "related", "unrelated")),
    *(needed(name, Double) for name in ("heard_seconds", "energy", "score_sum", "threshold_sum")),
    *(needed(name, Double) for name in ("named_seconds", "related_seconds", "related_energy")),
    counted("trend_clips", BigInteger),
    counted("trend_sum", Double),
    Column("score_max", Double),
    Column("level_max", Double),
    Index("hours_by_hour", "hour"),
    partial_index("hours_with_trend", "sensor_id", "hour", where="trend_clips > 0"),
)

# The same for each label. Unknown sound has none. Scoring history again can leave a row with no clips.
hour_labels = Table(
    "hour_labels",
    metadata,
    owner("sensor", primary_key=True),
    Column("hour", BigInteger, primary_key=True),
    Column("label", Text, primary_key=True),
    needed("clips", BigInteger),
    needed("seconds", Double),
    needed("energy", Double),
)

# A-weighted sums over the clips of places, made by `survey.summing`. Time that clips share counts once.
quarters = Table(
    "quarters",
    metadata,
    owner("sensor", primary_key=True),
    Column("start", BigInteger, primary_key=True),
    needed("clips", Integer),
    needed("estimated", Integer),  # Those that gave only an estimate of LAeq.
    needed("seconds", Double),  # This, `energy` and `levels` leave out the clips that loudness chose.
    needed("energy", Double),
    needed("triggered_seconds", Double),
    *(needed(name, Double) for name in ("named_seconds", "sorted_seconds", "related_seconds")),
    Column("lafmax", Double),  # An estimated LAeq stands in for it. Null if the microphone was dead.
    Column("loudest_id", ID),
    needed("levels", LargeBinary),  # See `survey.percentiles`.
    needed("events", JSON),  # A few `SoundEvent`.
    Index("quarters_by_start", "start"),
    # A sensor's rows lie scattered among all the others'. Here its sums lie together.
    Index(
        "quarters_sums",
        *("sensor_id", "start", "seconds", "energy", "triggered_seconds"),
        *("named_seconds", "sorted_seconds", "related_seconds", "estimated", "lafmax"),
    ),
)

# The same for each source and label, triggered clips included. An empty one stands for none.
quarter_sounds = Table(
    "quarter_sounds",
    metadata,
    owner("sensor", primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("label", Text, primary_key=True),
    needed("seconds", Double),
    needed("energy", Double),
    Index("quarter_sounds_by_start", "start", "label", "seconds"),
)

# The quarters' sums over longer spans, by source: see `survey.spans`.
span_sums = Table(
    "span_sums",
    metadata,
    owner("sensor", primary_key=True),
    Column("length", Integer, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("source", Text, primary_key=True),
    *(needed(name, Double) for name in ("seconds", "sampled_seconds", "energy")),
    sqlite_with_rowid=False,
)

# What a phone heard of a source in a quarter hour, and where: see `places.place_sums`.
place_sums = Table(
    "place_sums",
    metadata,
    owner("sensor", primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("source", Text, primary_key=True),
    needed("places", LargeBinary),
    Index("place_sums_by_start", "start"),
)
