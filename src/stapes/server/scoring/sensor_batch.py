"""One sensor's turn: first all reading and reckoning, then all writing."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, text

from stapes.errors import StapesError
from stapes.nn.training import Training
from stapes.server.db.clip_rows import SELECTION, Finding, StoredClip, one_turn, packets_of, save_findings
from stapes.server.db.rollups import roll_up
from stapes.server.db.schema import clips
from stapes.server.fleet import rescoring
from stapes.server.fleet.sensor import Sensor, save
from stapes.server.ingest.set_aside import HARMFUL
from stapes.server.scoring import alarms, inference
from stapes.server.scoring.baseline import BaselineProgress, settled
from stapes.server.scoring.model_store import ModelCache, common_classifier, store_model
from stapes.server.text import printable
from stapes.tasks.detect.learning import codec_of, learn_model
from stapes.tasks.detect.model import Model
from stapes.tasks.detect.nearest import NearestDetector

# A flag on each clip, not a position: ids need not commit in order.
_PENDING = SELECTION.where(text("pending"), clips.c.sensor_id == bindparam("sensor")).order_by(clips.c.id)


class SensorBatch:
    def __init__(self, connection: Connection, library: ModelCache, sensor: Sensor) -> None:
        self.connection, self.library, self.sensor = connection, library, sensor
        self.scored: list[StoredClip] = []
        self.spells: list[alarms.AlarmChange] = []
        self.learned: Model | None = None

    def score_pending(self) -> None:
        sensor = self.sensor
        new = one_turn(self.connection, self.connection.execute(_PENDING, {"sensor": sensor.id}).all())
        for clip in new:
            clip.found = Finding() if clip.packet else Finding("refused", HARMFUL)
        whole = [clip for clip in new if clip.packet]
        self._name(whole)
        watched = [clip for clip in whole if self._is_watched(clip)]
        if sensor.model_id is not None:
            inference.judge(self.library, sensor.model_id, watched)
            if any(clip.found.score is not None for clip in watched):
                model = self.library.detector(sensor.model_id)
                self.spells = alarms.follow(self.connection, sensor, model, watched)
        elif last := self._gather(watched):
            new = new[: new.index(last) + 1]  # The others are for the new model to judge.
        for clip in new:
            found = clip.found
            if found.verdict is None and inference.measure(self.library, clip) is not None:
                found.verdict, found.reason = "waiting", "the server has no classifier"
                if clip.codec == "digest":
                    found.verdict, found.reason = "heard", "a digest holds too little to name a sound"
            sensor.watch.note(found.verdict or "refused", found.reason)
            if sensor.clip_time is None or clip.time >= sensor.clip_time or not clip.dated:
                self._show(clip)
        self.scored = new

    def rescore(self) -> None:
        sensor = self.sensor
        if sensor.rescoring is None:
            return
        progress = rescoring.Progress(**sensor.rescoring)
        old = rescoring.next_clips(self.connection, sensor, progress)
        for clip in old:
            verdict, reason = clip.found.verdict, clip.found.reason
            if progress.everything or clip.found.label is None:
                self._name([clip])
            if clip.found.model_id is not None or clip.found.verdict == "refused":
                clip.found.verdict, clip.found.reason = verdict, reason
        if sensor.model_id is not None and sensor.task != "classify":
            due = [clip for clip in old if progress.everything or clip.found.score is None]
            inference.judge(self.library, sensor.model_id, due)
            for clip in due:
                if clip.found.verdict == "refused" and clip.before and clip.before.verdict != "refused":
                    clip.found = clip.before  # A model of another codec leaves the earlier verdict.
        if newest := next((clip for clip in old if clip.time == sensor.clip_time), None):
            self._show(newest)
            sensor.watch.names_only = newest.found.verdict == "heard"
        self.scored = [clip for clip in old if progress.everything or clip.found != clip.before]

    def write(self) -> None:
        connection, sensor = self.connection, self.sensor
        if self.learned:
            sensor.model_id = store_model(connection, self.learned.to_archive(), "baseline", sensor.id)
        if self.scored:
            save_findings(connection, self.scored)
            roll_up(connection, sensor.id, self.scored)
        for spell in self.spells:
            alarms.record(connection, sensor, spell)
        save(connection, sensor)

    def _show(self, newest: StoredClip) -> None:
        sensor, found = self.sensor, newest.found
        sensor.clip_time, sensor.level, sensor.label = newest.time, found.level, found.label
        sensor.score, sensor.threshold = found.score, found.threshold
        if found.unknown:
            sensor.label = "unknown"

    def _name(self, some: Sequence[StoredClip]) -> None:
        nameable = [clip for clip in some if clip.codec != "digest" and self.sensor.task != "detect"]
        if nameable and (classifier_id := self.sensor.classifier_id or common_classifier(self.connection)):
            for clip in nameable:
                inference.classify_clip(self.library, classifier_id, clip)

    def _is_watched(self, clip: StoredClip) -> bool:
        """A street has no baseline, so a sensor whose sounds are named learns none unasked."""
        return self.sensor.task != "classify" and (
            self.sensor.model_id is not None or clip.found.label is None
        )

    def _gather(self, watched: Sequence[StoredClip]) -> StoredClip | None:
        """Gives the clip that completes the baseline, if one does."""
        watch = self.sensor.watch
        gathering = BaselineProgress(**watch.baseline)
        watch.baseline = vars(gathering)
        for clip in watched:
            if (level := inference.measure(self.library, clip)) is None:
                continue
            clip.found.verdict, clip.found.reason = gathering.offer(clip, level)
            if clip.found.reason is None and gathering.is_complete(self.sensor.baseline_clips):
                try:
                    self._learn(gathering)
                except StapesError as error:
                    clip.found.verdict, clip.found.reason = "refused", printable(f"learning failed: {error}")
                    gathering.start_over()
                if self.learned:
                    watch.baseline = {}
                    return clip
        return None

    def _learn(self, gathering: BaselineProgress) -> None:
        packets = packets_of(self.connection, [clip_id for clip_id, _ in gathering.clips])
        codec = codec_of(packets, self.library.decode(packets[-1])[0].weights)
        learned = learn_model(packets, codec, NearestDetector, Training())
        gathering.spare = len(learned.left_out)
        if learned.clips >= self.sensor.baseline_clips:
            self.learned = settled(learned.model)
        elif gathering.spare > 4 * self.sensor.baseline_clips:
            gathering.start_over()
