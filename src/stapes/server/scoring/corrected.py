"""What a person says of a clip stands, whatever a model finds."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from stapes.server.db.clip_rows import StoredClip
from stapes.server.db.schema import corrections


def apply_corrections(connection: Connection, named: Sequence[StoredClip]) -> None:
    """A clip that is scored for the first time can have none."""
    if by_id := {clip.id: clip.found for clip in named if clip.before}:
        for row in connection.execute(select(corrections).where(corrections.c.clip_id.in_(by_id))):
            found = by_id[row.clip_id]
            found.label, found.probability, found.unknown, found.classifier_id = row.label, None, False, None
            found.source = found.sound_group = row.source or None
            found.pollution = row.pollution
