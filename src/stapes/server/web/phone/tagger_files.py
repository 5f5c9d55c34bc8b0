"""What a phone downloads to name sounds. It is kept in the database, so that every server has it."""

import gzip
import hashlib
import json
from typing import Any

from sqlalchemy import Connection, func, select

from stapes.codecs.tags.audioset import CLASSES, INDEX_OF_LABEL
from stapes.codecs.tags.speech import SPEECH_CLASSES, SPEECH_PROBABILITY
from stapes.codecs.tags.tagger import named_tagger, open_tagger
from stapes.errors import SettingError
from stapes.server.db.database import Database, upsert
from stapes.server.db.schema import phone_files
from stapes.server.errors import NotFoundError
from stapes.server.web.phone import runtime

MAX_MODEL_BYTES = 100_000_000
_RUNTIME = {"script": runtime.SCRIPT, "module": runtime.MODULE}


def install(database: Database, tagger_name: str | None = None) -> None:
    """Obtain what is missing. A tagger that is named, here or in the environment, replaces the stored one."""
    with database.read() as connection:
        stored = {
            row.role: row.sha256 for row in connection.execute(select(*phone_files.c["role", "sha256"]))
        }
    files: dict[str, bytes] = {}
    if named_tagger(tagger_name) or "model" not in stored:
        tagger = open_tagger(tagger_name)
        if tagger.model_file.stat().st_size > MAX_MODEL_BYTES:
            raise SettingError(f"a tagger for phones has up to {megabytes(MAX_MODEL_BYTES)}")
        files["model"] = tagger.model_file.read_bytes()
        files["outputs"] = json.dumps(tagger.classes.tolist()).encode()
    if any(stored.get(role) != runtime.SHA256[name] for role, name in _RUNTIME.items()):
        obtained = runtime.obtain()
        files |= {role: obtained[name] for role, name in _RUNTIME.items()}
    rows = [
        {"role": role, "sha256": sha256, "bytes": len(content), "packed": gzip.compress(content, 6)}
        for role, content in files.items()
        if (sha256 := hashlib.sha256(content).hexdigest()) != stored.get(role)
    ]
    with database.write() as connection:
        for row in rows:
            adding = upsert(connection, phone_files).values(row)
            connection.execute(adding.on_conflict_do_update(index_elements=["role"], set_=row))


def manifest(connection: Connection) -> dict[str, Any] | None:
    """All that the page needs to know of the tagger, if there is one."""
    download = func.length(phone_files.c.packed).label("download")
    files = {
        row.role: {"sha256": row.sha256, "bytes": row.bytes, "download": row.download}
        for row in connection.execute(select(*phone_files.c["role", "sha256", "bytes"], download))
    }
    if not files:
        return None
    speech = {"classes": SPEECH_CLASSES, "probability": SPEECH_PROBABILITY}
    return {"files": files, "classes": len(CLASSES), "silence": INDEX_OF_LABEL["Silence"], "speech": speech}


def download_size(connection: Connection) -> str | None:
    total = connection.scalar(select(func.sum(func.length(phone_files.c.packed))))
    return megabytes(total) if total else None


def packed_file(connection: Connection, sha256: str) -> bytes:
    """With gzip."""
    packed = connection.scalar(select(phone_files.c.packed).where(phone_files.c.sha256 == sha256))
    if packed is None:
        raise NotFoundError("there is no such file")
    return bytes(packed)


def megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"
