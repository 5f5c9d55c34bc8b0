"""A batch of one sensor's clips: first all reading and computing, then all writing."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, text

from stapes.errors import StapesError
from stapes.server.db.clip_rows import (
    MOST_CLIPS,
    SELECTION,
    SOUNDLESS,
    Finding,
    StoredClip,
    one_batch,
    save_findings,
)
from stapes.server.db.prepared import Prepared
from stapes.server.db.rollups import roll_up
from stapes.server.db.schema import clips
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet import rescoring
from stapes.server.fleet.sensor import Sensor, save
from stapes.server.ingest.set_aside import HARMFUL
from stapes.server.places.place_sums import sum_places
from stapes.server.scoring import alarms, inference, naming
from stapes.server.scoring.corrected import apply_corrections
from stapes.server.scoring.feeding import Fed, feed
from stapes.server.scoring.model_store import (
    ModelCache,
    common_classifier,
    delete_revisions,
    store_model,
    store_revised,
)
from stapes.server.scoring.monitors import MonitorCache, OpenMonitor
from stapes.server.survey.limits import check_limits
from stapes.server.survey.summing import quarter_of, resum
from stapes.server.text import printable
from stapes.tasks.detect.model import Model
from stapes.tasks.monitor import Alarm, Event

# A flag on each clip, not a position: ids need not commit in order.
_PENDING = Prepared(
    SELECTION.where(text("pending"), clips.c.sensor_id == bindparam("sensor")).order_by(clips.c.id)
)


class SensorBatch:
    def __init__(
        self, connection: Connection, cache: ModelCache, monitors: MonitorCache, sensor: Sensor
    ) -> None:
        self.connection, self.cache, self.monitors, self.sensor = connection, cache, monitors, sensor
        self.scored: list[StoredClip] = []
        self.is_full = False
        """Whether more new clips may wait than it has taken."""
        self._surveyed: list[StoredClip] = []
        self._opened: OpenMonitor | None = None
        self._fed: Fed = []
        self._model_before, self._newest_before = sensor.model_id, sensor.clip_time

    def score_pending(self) -> None:
        sensor = self.sensor
        rows = _PENDING.all(self.connection, {"sensor": sensor.id})
        new = one_batch(self.connection, rows)
        for clip in new:
            clip.found = Finding() if clip.packet else Finding(ClipVerdict.REFUSED, HARMFUL)
        whole = [clip for clip in new if clip.packet]
        self._name(whole)
        if monitored := [clip for clip in whole if self._is_monitored(clip)]:
            self._monitor(monitored)
        for clip in new:
            found = clip.found
            if found.verdict is None and inference.measure(self.cache, clip) is not None:
                found.verdict, found.reason = ClipVerdict.WAITING, "the server has no classifier"
                if clip.codec == "digest":
                    found.verdict = ClipVerdict.HEARD
                    found.reason = "a digest holds too little to name a sound"
            self._survey(clip)
            sensor.count_clip(clip)
        self.scored = new
        self.is_full = len(new) < len(rows) or len(rows) == MOST_CLIPS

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
            due = [clip for clip in due if clip.codec != "tags"]
            inference.judge(self.cache, sensor.model_id, due)
            for clip in due:
                if (
                    clip.found.verdict == ClipVerdict.REFUSED
                    and clip.before
                    and clip.before.verdict != ClipVerdict.REFUSED
                ):
                    clip.found = clip.before  # A model of another codec leaves the earlier verdict.
        for clip in old:
            self._survey(clip)
        if newest := next((clip for clip in old if clip.time == sensor.clip_time), None):
            sensor.recount_newest(newest)
        self.scored = [clip for clip in old if progress.everything or clip.found != clip.before]

    def write(self) -> None:
        connection, sensor = self.connection, self.sensor
        if self._opened:
            self._store_models(self._opened.monitor.model)
        if self.scored:
            save_findings(connection, self.scored)
            roll_up(connection, sensor.id, self.scored)
        if sensor.kind == "phone":
            sum_places(connection, sensor.id, self.scored)
        if self._surveyed:
            changed = resum(connection, sensor.id, ((clip.time, clip.seconds) for clip in self._surveyed))
            ended = [quarter_of(self._newest_before)] if self._newest_before else []
            check_limits(connection, sensor, ended + changed, time.time())
        if self._opened:
            self._record_alarms(self._opened.monitor.alarm)
            self._opened.save(connection, sensor)
        save(connection, sensor)
        if sensor.model_id != self._model_before:
            delete_revisions(connection, sensor.id, sensor.model_id)

    def keep_open(self) -> None:
        """Once it is committed."""
        if opened := self._opened:
            self.monitors.keep(self.sensor.id, opened)

    def _monitor(self, some: Sequence[StoredClip]) -> None:
        try:
            self._opened = self.monitors.take(self.connection, self.sensor)
        except StapesError as error:  # Such as a model that needs a package which this server lacks.
            for clip in some:
                clip.found.verdict, clip.found.reason = ClipVerdict.REFUSED, printable(error)
                clip.found.severity = self.sensor.severity
        else:
            self._fed = feed(self.cache, self.sensor, self._opened, some)

    def _store_models(self, last: Model | None) -> None:
        """Each first baseline and the last model, and for each clip the latest of those before it."""
        connection, sensor = self.connection, self.sensor
        for clip, reading in self._fed:
            if clip.found.verdict == ClipVerdict.LEARNING:
                sensor.revise_model(None)
            clip.found.model_id = sensor.model_id
            if reading.model and sensor.model_id is None:
                sensor.revise_model(
                    store_model(connection, reading.model.to_archive(), "baseline", sensor.id)
                )
            elif reading.model and reading.model is last and sensor.model_id:
                sensor.revise_model(store_revised(connection, reading.model, sensor.id, sensor.model_id))

    def _record_alarms(self, last: Alarm | None) -> None:
        earliest = min(clip.time for clip in self.scored)
        for clip, reading in self._fed:
            for event in reading.events:
                alarms.record(self.connection, self.sensor, event, clip, earliest)
        if last and alarms.is_danger_untold(self.connection, self.sensor, last):
            escalation = Event("escalated", last.text, last)
            alarms.record(self.connection, self.sensor, escalation, self.scored[-1], earliest)
        elif last:
            alarms.follow(self.connection, self.sensor, last, earliest)

    def _name(self, some: Sequence[StoredClip]) -> None:
        names = self.sensor.task != "detect"
        if nameable := [clip for clip in some if clip.codec == "tags" or (names and clip.codec != "digest")]:
            chosen = (self.sensor.classifier_id, common_classifier(self.connection)) if names else ()
            for clip in nameable:
                naming.name_clip(self.cache, [each for each in chosen if each], clip)
            apply_corrections(self.connection, nameable)

    def _survey(self, clip: StoredClip) -> None:
        """Give it an LAeq unless it is a machine's digest, and have it summed if it is of a place."""
        found, task = clip.found, self.sensor.task
        if found.laeq is None and found.level is not None:
            if task == "classify" or clip.codec not in SOUNDLESS:
                naming.estimate(self.cache, clip)
            found.source = found.sound_group
        if found.laeq is not None and task != "detect" and (task == "classify" or found.label is not None):
            self._surveyed.append(clip)

    def _is_monitored(self, clip: StoredClip) -> bool:
        """A street has no baseline, so a sensor whose sounds are named learns none unless it has a shaft."""
        if self.sensor.task == "classify" or clip.codec == "tags":
            return False
        return self.sensor.model_id is not None or self.sensor.rpm is not None or clip.found.label is None
