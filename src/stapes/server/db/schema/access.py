"""Who may do what: tokens, users and their sessions, and what phones are given."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from stapes.server.db.schema.parts import metadata, needed, numbered, owner

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    needed("name", Text),
    needed("scope", Text),
    owner("sensor", nullable=True),
    needed("hash", LargeBinary),
    needed("public_key", LargeBinary),
    needed("created_at", Double),
    Column("revoked_at", Double),
    Index("tokens_by_sensor", "sensor_id"),
)

# More about a token of the scope `phone`. One without a row takes no sound.
phone_links = Table(
    "phone_links",
    metadata,
    Column("token_id", Text, ForeignKey("tokens.id", ondelete="CASCADE"), primary_key=True),
    needed("takes_sound", Boolean),
    needed("note", Text),
    Column("used_at", Double),  # When a clip last came.
)

# What phones download to run the tagger.
phone_files = Table(
    "phone_files",
    metadata,
    Column("role", Text, primary_key=True),  # model, outputs, script or module
    needed("sha256", Text),
    needed("bytes", BigInteger),
    needed("packed", LargeBinary),  # With gzip.
)

users = numbered(
    "users",
    needed("name", Text),
    needed("scope", Text),  # read or admin
    needed("password", Text),  # scrypt's parameters, the salt and the hash.
    needed("created_at", Double),
    UniqueConstraint("name"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("hash", LargeBinary, primary_key=True),
    owner("user"),
    needed("expires_at", Double),
)

# The forms that a session has sent. `answer` is null while one is carried out, and empty once it is old.
submissions = Table(
    "submissions",
    metadata,
    Column("id", Text, primary_key=True),
    needed("time", Double),
    Column("answer", LargeBinary),  # Encrypted.
)

login_attempts = numbered(
    "login_attempts", needed("address", Text), needed("user_name", Text), needed("time", Double)
)
