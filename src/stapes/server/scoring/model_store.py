"""Models and weights in the database, and the ones that are open."""

import time
from contextlib import suppress
from functools import lru_cache

import numpy as np
from sqlalchemy import Connection, bindparam, delete, select

from stapes.archive import Archive
from stapes.codecs.base import Codec
from stapes.codecs.registry import codec_class, packet_class
from stapes.errors import ModelError, PacketError, SettingError, StapesError
from stapes.server.db.database import Database, upsert
from stapes.server.db.prepared import Prepared
from stapes.server.db.schema import facts, models, sensor_models
from stapes.server.db.sets import among
from stapes.server.errors import NotFoundError
from stapes.server.scoring.quarantine import CurrentClipMarker
from stapes.server.text import MAX_NAME, printable
from stapes.signal.rungs import Rung, Waveform
from stapes.tasks.classify.model import Classifier
from stapes.tasks.detect.model import Model

_REVISED = ", revised"
_IS_OWNED = select(sensor_models).where(sensor_models.c.model_id == models.c.id).exists()
_OWN = sensor_models.c.sensor_id == bindparam("sensor")
# Each machine's monitor revises its model every so often.
_FIND = Prepared(select(models.c.id).where(models.c.fingerprint == bindparam("fingerprint")))
_NAME = Prepared(select(models.c.name).where(models.c.id == bindparam("model")))
_ADD = Prepared(lambda dialect: upsert(dialect, models).on_conflict_do_nothing())
_GIVE = Prepared(lambda dialect: upsert(dialect, sensor_models).on_conflict_do_nothing())
_REVISIONS = Prepared(select(models.c.id).join(sensor_models).where(_OWN, models.c.name.endswith(_REVISED)))
_TAKE = Prepared(lambda dialect: delete(sensor_models).where(_OWN, among(dialect, sensor_models.c.model_id)))
_DELETE = Prepared(lambda dialect: delete(models).where(among(dialect, models.c.id), ~_IS_OWNED))


class NoWeightsError(ModelError):
    """The packet can be decoded once its weights arrive."""


def check_model(archive: Archive) -> Archive | None:
    """Refuse what is neither a usable model nor weights. Gives the weights that a model embeds."""
    if archive.kind == "classifier":
        return Classifier.from_archive(archive).codec.weights
    if archive.kind == "detector":
        model = Model.from_archive(archive)
        model.threshold()
        return model.codec.weights
    try:
        codec_class(archive.kind)(None, archive)
    except SettingError:
        raise ModelError(f"a file of kind {archive.kind!r} is no model, nor a codec's weights") from None
    return None


def find_model(connection: Connection, archive: Archive) -> int | None:
    found = _FIND.first(connection, {"fingerprint": archive.fingerprint.hex()})
    return None if found is None else int(found.id)


def store_model(connection: Connection, archive: Archive, name: str, sensor_id: int | None = None) -> int:
    """Its id. The same content is stored once. A detector needs the sensor that it is for."""
    while (model_id := find_model(connection, archive)) is None:
        row = {
            "kind": archive.kind,
            "name": printable(name, MAX_NAME),
            "fingerprint": archive.fingerprint.hex(),
        }
        _ADD.run(connection, {**row, "created_at": time.time(), "data": archive.to_bytes()})
    if archive.kind == "detector":
        _GIVE.run(connection, {"sensor_id": sensor_id, "model_id": model_id})
    return model_id


def store_revised(connection: Connection, model: Model, sensor_id: int, earlier_id: int) -> int:
    """Store a detector that was widened, marked or unmarked, and give its id."""
    name = _NAME.first(connection, {"model": earlier_id}).name
    name = name.removesuffix(_REVISED)[: MAX_NAME - len(_REVISED)] + _REVISED
    return store_model(connection, model.to_archive(), name, sensor_id)


def delete_revisions(connection: Connection, sensor_id: int, present_id: int | None) -> None:
    """The sensor's revised detectors but the present one, once its row no longer names them."""
    if earlier := [
        each for (each,) in _REVISIONS.all(connection, {"sensor": sensor_id}) if each != present_id
    ]:
        _TAKE.run(connection, {"sensor": sensor_id, "ids": earlier})
        _DELETE.run(connection, {"ids": earlier})


def delete_detectors(connection: Connection) -> None:
    """Those whose sensors are all gone."""
    connection.execute(delete(models).where(models.c.kind == "detector", ~_IS_OWNED))


def common_classifier(connection: Connection) -> int | None:
    """The classifier of the sensors that have none of their own."""
    found = connection.scalar(select(facts.c.value).where(facts.c.name == "classifier"))
    return None if found is None else int(found)


class ModelCache:
    """Opens models by their id, and keeps the latest open."""

    def __init__(
        self, database: Database, detectors: int = 32, marker: CurrentClipMarker | None = None
    ) -> None:
        self.marker = marker or CurrentClipMarker()
        self.database = database
        self.detector = lru_cache(detectors)(self._detector)
        self.classifier = lru_cache(8)(self._classifier)
        self._codec = lru_cache(8)(self._learned_codec)

    def codecs_for(self, packet: bytes) -> list[Codec]:
        """Those that may decode it, with their weights open."""
        kind = packet_class(packet)
        if not kind.learned:
            return [kind()]
        with self.database.read() as connection:
            stored = select(models.c.id).where(models.c.kind == kind.name).order_by(models.c.id.desc())
            return list(map(self._codec, connection.scalars(stored).all()))

    def decode(self, packet: bytes, codecs: list[Codec] | None = None) -> tuple[Codec, Rung]:
        """What a packet holds, and the codec that could tell."""
        for codec in codecs or self.codecs_for(packet):
            try:
                return codec, codec.decode(packet)
            except (ModelError, PacketError):  # First of all, a learned codec compares the two fingerprints.
                if not codec.learned:
                    raise
        raise NoWeightsError(f"the server has no weights that decode this {packet_class(packet).name} packet")

    def weights_for(self, packet: bytes) -> Archive | None:
        return self.decode(packet)[0].weights if packet_class(packet).learned else None

    def _archive(self, model_id: int) -> Archive:
        with self.database.read() as connection:
            data = connection.scalar(select(models.c.data).where(models.c.id == model_id))
        if data is None:
            raise NotFoundError(f"there is no model {model_id}")
        return Archive.from_bytes(data)

    def _detector(self, model_id: int) -> Model:
        model = Model.from_archive(self._archive(model_id))
        _warm_up(model.codec)
        return model

    def _classifier(self, model_id: int) -> Classifier:
        classifier = Classifier.from_archive(self._archive(model_id))
        _warm_up(classifier.codec)
        return classifier

    def _learned_codec(self, weights_id: int) -> Codec:
        weights = self._archive(weights_id)
        codec = codec_class(weights.kind)(None, weights)
        _warm_up(codec)
        return codec


def _warm_up(codec: Codec) -> None:
    """Load a learned codec's networks now, so that no clip is blamed if the process is killed meanwhile."""
    if codec.learned:
        with suppress(StapesError):  # A real packet will show the same fault, and name it.
            codec.decode(codec.encode(Waveform.from_samples(np.sin(np.arange(4_000)) / 10, 16_000)))
