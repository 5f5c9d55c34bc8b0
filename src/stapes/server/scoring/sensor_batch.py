"""A batch of one sensor's clips: the steps that `SensorGroup` does not take for many sensors at once."""

import time
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from stapes.errors import StapesError
from stapes.server.db.clip_rows import SOUNDLESS, Finding, StoredClip
from stapes.server.db.verdicts import ClipVerdict
from stapes.server.fleet import rescoring
from stapes.server.fleet.sensor import Sensor
from stapes.server.ingest.set_aside import HARMFUL
from stapes.server.places.place_sums import sum_places
from stapes.server.scoring import alarms, inference, naming
from stapes.server.scoring.corrected import apply_corrections
from stapes.server.scoring.feeding import Fed, feed, may_share
from stapes.server.scoring.model_store import (
    ModelCache,
    common_classifier,
    store_model,
    store_revised,
)
from stapes.server.scoring.monitors import MonitorCache, OpenMonitor
from stapes.server.survey.limits import check_limits
from stapes.server.survey.summing import quarter_of, resum
from stapes.server.text import printable
from stapes.tasks.monitor import Alarm, Event


class SensorBatch:
    def __init__(
        self, connection: Connection, cache: ModelCache, monitors: MonitorCache, sensor: Sensor
    ) -> None:
        self.connection, self.cache, self.monitors, self.sensor = connection, cache, monitors, sensor
        self.scored: list[StoredClip] = []
        self.opened: OpenMonitor | None = None
        self.shared: Sequence[StoredClip] = ()
        """The clips that wait to be fed together with other sensors'."""
        self.model_before = sensor.model_id
        self.is_old = False
        """Whether its clips are scored again, and so may be packed."""
        self._surveyed: list[StoredClip] = []
        self._fed: Fed = []
        self._newest_before = sensor.clip_time

    def begin(self, new: list[StoredClip], states: Mapping[int, bytes]) -> None:
        """All that may take long. `states` are as for `MonitorCache.take`."""
        self.scored = new
        for clip in new:
            if clip.before or not clip.packet:
                clip.found = Finding() if clip.packet else Finding(ClipVerdict.REFUSED, HARMFUL)
        whole = [clip for clip in new if clip.packet]
        self._name(whole)
        if monitored := self._monitored(whole):
            self._monitor(monitored, states)
        if not self.shared:
            self._count()

    def finish(self, fed: Fed | Exception) -> None:
        """With what came of the `shared` clips."""
        assert self.opened
        self._fed = (
            feed(self.cache, self.sensor, self.opened, self.shared) if isinstance(fed, Exception) else fed
        )
        self._count()

    def rescore(self) -> None:
        sensor = self.sensor
        if sensor.rescoring is None:
            return
        progress = rescoring.Progress(**sensor.rescoring)
        old, self.is_old = rescoring.next_clips(self.connection, sensor, progress), True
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
        """What follows from the findings, once they are saved."""
        connection, sensor = self.connection, self.sensor
        if sensor.kind == "phone":
            sum_places(connection, sensor.id, self.scored)
        if self._surveyed:
            changed = resum(connection, sensor.id, ((clip.time, clip.seconds) for clip in self._surveyed))
            ended = [quarter_of(self._newest_before)] if self._newest_before else []
            check_limits(connection, sensor, ended + changed, time.time())
        if self.opened:
            self._record_alarms(self.opened.monitor.alarm)

    def _monitor(self, some: Sequence[StoredClip], states: Mapping[int, bytes]) -> None:
        try:
            self.opened = self.monitors.take(self.connection, self.sensor, states)
        except StapesError as error:  # Such as a model that needs a package which this server lacks.
            for clip in some:
                clip.found.verdict, clip.found.reason = ClipVerdict.REFUSED, printable(error)
                clip.found.severity = self.sensor.severity
            return
        if may_share(self.cache, self.opened, some):
            self.shared = some
        else:
            self._fed = feed(self.cache, self.sensor, self.opened, some)

    def _count(self) -> None:
        for clip in self.scored:
            found = clip.found
            if found.verdict is None and inference.measure(self.cache, clip) is not None:
                found.verdict, found.reason = ClipVerdict.WAITING, "the server has no classifier"
                if clip.codec == "digest":
                    found.verdict = ClipVerdict.HEARD
                    found.reason = "a digest holds too little to name a sound"
            self._survey(clip)
        self.sensor.count_clips(self.scored)

    def store_models(self) -> None:
        """Each first baseline and the last model, and for each clip the latest of those before it."""
        connection, sensor = self.connection, self.sensor
        last = self.opened and self.opened.monitor.model
        for clip, reading in self._fed:
            if reading.verdict == "learning":
                sensor.revise_model(None)
            clip.found.model_id = sensor.model_id
            if reading.model and sensor.model_id is None:
                sensor.revise_model(
                    store_model(connection, reading.model.to_archive(), "baseline", sensor.id)
                )
            elif reading.model and reading.model is last and sensor.model_id:
                sensor.revise_model(store_revised(connection, reading.model, sensor.id, sensor.model_id))

    def _record_alarms(self, last: Alarm | None) -> None:
        events = [(event, clip) for clip, reading in self._fed for event in reading.events]
        if not events and not last:
            return
        earliest = min(clip.time for clip in self.scored)
        for event, clip in events:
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

    def _monitored(self, some: Sequence[StoredClip]) -> list[StoredClip]:
        """A street has no baseline, so a sensor whose sounds are named learns none unless it has a shaft."""
        if self.sensor.task == "classify":
            return []
        is_machine = self.sensor.model_id is not None or self.sensor.rpm is not None
        return [clip for clip in some if clip.codec != "tags" and (is_machine or clip.found.label is None)]
