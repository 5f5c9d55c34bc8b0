"""What each phone link takes, and the tagger that phones download. Earlier links take no sound."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "phone_links",
        sa.Column("token_id", sa.Text(), nullable=False),
        sa.Column("takes_sound", sa.Boolean(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.Column("used_at", sa.Double()),
        sa.ForeignKeyConstraint(
            ["token_id"], ["tokens.id"], name=op.f("phone_links_token_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("token_id", name=op.f("phone_links_key")),
    )
    op.create_table(
        "phone_files",
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("role", name=op.f("phone_files_key")),
    )
