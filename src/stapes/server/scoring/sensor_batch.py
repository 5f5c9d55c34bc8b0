"""A batch of one sensor's clips: first all reading and computing, then all writing."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, text

from stapes.errors import StapesError
from stapes.nn.training import Training
from stapes.server.db.clip_rows import SELECTION, Finding, StoredClip, one_batch, packets_of, save_findings
from stapes.server.db.rollups import roll_up
from stapes.server.db.schema import clips
from stapes.server.db.verdicts import ClipVerdict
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
    def __init__(self, connection: Connection, cache: ModelCache, sensor: Sensor) -> None:
        self.connection, self.cache, self.sensor = connection, cache, sensor
        self.scored: list[StoredClip] = []
        self.changes: list[alarms.AlarmChange] = []
        self.learned: Model | None = None

    def score_pending(self) -> None:
        sensor = self.sensor
        new = one_batch(self.connection, self.connection.execute(_PENDING, {"sensor": sensor.id}).all())
        for clip in new:
            clip.found = Finding() if clip.packet else Finding(ClipVerdict.REFUSED, HARMFUL)
        whole = [clip for clip in new if clip.packet]
        self._name(whole)
        monitored = [clip for clip in whole if self._is_monitored(clip)]
        if sensor.model_id is not None:
            inference.judge(self.cache, sensor.model_id, monitored)
            if any(clip.found.score is not None for clip in monitored):
                model = self.cache.detector(sensor.model_id)
                self.changes = alarms.follow(self.connection, sensor, model, monitored)
        elif last := self._gather(monitored):
            new = new[: new.index(last) + 1]  # The others are for the new model to judge.
        for clip in new:
            found = clip.found
            if found.verdict is None and inference.measure(self.cache, clip) is not None:
                found.verdict, found.reason = ClipVerdict.WAITING, "the server has no classifier"
                if clip.codec == "digest":
                    found.verdict, found.reason = (
                        ClipVerdict.HEARD,
                        "a digest holds too little to name a sound",
                    )
            sensor.count_clip(clip)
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
            if clip.found.model_id is not None or clip.found.verdict == ClipVerdict.REFUSED:
                clip.found.verdict, clip.found.reason = verdict, reason
        if sensor.model_id is not None and sensor.task != "classify":
            due = [clip for clip in old if progress.everything or clip.found.score is None]
            inference.judge(self.cache, sensor.model_id, due)
            for clip in due:
                if (
                    clip.found.verdict == ClipVerdict.REFUSED
                    and clip.before
                    and clip.before.verdict != ClipVerdict.REFUSED
                ):
                    clip.found = clip.before  # A model of another codec leaves the earlier verdict.
        if newest := next((clip for clip in old if clip.time == sensor.clip_time), None):
            sensor.recount_newest(newest)
        self.scored = [clip for clip in old if progress.everything or clip.found != clip.before]

    def write(self) -> None:
        connection, sensor = self.connection, self.sensor
        if self.learned:
            sensor.model_id = store_model(connection, self.learned.to_archive(), "baseline", sensor.id)
        if self.scored:
            save_findings(connection, self.scored)
            roll_up(connection, sensor.id, self.scored)
        for alarm_change in self.changes:
            alarms.record(connection, sensor, alarm_change)
        save(connection, sensor)

    def _name(self, some: Sequence[StoredClip]) -> None:
        nameable = [clip for clip in some if clip.codec != "digest" and self.sensor.task != "detect"]
        if nameable and (classifier_id := self.sensor.classifier_id or common_classifier(self.connection)):
            for clip in nameable:
                inference.classify_clip(self.cache, classifier_id, clip)

    def _is_monitored(self, clip: StoredClip) -> bool:
        """A street has no baseline, so a sensor whose sounds are named learns none unasked."""
        return self.sensor.task != "classify" and (
            self.sensor.model_id is not None or clip.found.label is None
        )

    def _gather(self, monitored: Sequence[StoredClip]) -> StoredClip | None:
        """Gives the clip that completes the baseline, if one does."""
        recent = self.sensor.recent
        progress = BaselineProgress(**recent.baseline)
        recent.baseline = vars(progress)
        for clip in monitored:
            if (level := inference.measure(self.cache, clip)) is None:
                continue
            clip.found.verdict, clip.found.reason = progress.offer(clip, level)
            if clip.found.reason is None and progress.is_complete(self.sensor.baseline_clips):
                try:
                    self._learn(progress)
                except StapesError as error:
                    clip.found.verdict, clip.found.reason = (
                        ClipVerdict.REFUSED,
                        printable(f"learning failed: {error}"),
                    )
                    progress.start_over()
                if self.learned:
                    recent.baseline = {}
                    return clip
        return None

    def _learn(self, progress: BaselineProgress) -> None:
        packets = packets_of(self.connection, [clip_id for clip_id, _ in progress.clips])
        codec = codec_of(packets, self.cache.decode(packets[-1])[0].weights)
        learned = learn_model(packets, codec, NearestDetector, Training())
        progress.spare = len(learned.left_out)
        if learned.clips >= self.sensor.baseline_clips:
            self.learned = settled(learned.model)
        elif progress.spare > 4 * self.sensor.baseline_clips:
            progress.start_over()
