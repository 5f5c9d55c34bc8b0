"""Carries the outbox to a server, in rounds: batches of clips, a heartbeat, and clips asked for again."""

import logging
import math
import random
from contextlib import suppress
from dataclasses import replace
from threading import Event

from stapes.codecs.container import Record, to_bytes
from stapes.edge.clock import moment
from stapes.edge.encoder import ReplayBuffer
from stapes.edge.health import Health
from stapes.edge.outbox import ownership
from stapes.edge.outbox.database import DiskFullError
from stapes.edge.outbox.queue import Outbox
from stapes.edge.transports.base import ClosedError, Link, LinkError, RefusedError
from stapes.protocol import Heartbeat, Kind, Reply, Wanted
from stapes.util.units import HOUR, MINUTE

BATCH_CLIPS = 1_000
BATCH_BYTES = 250_000
RECORD_BYTES = 43
"""What a `.stapes` file adds to each packet."""
STRIKES = 3
"""Failures in a row after which a clip is held back, or a single run gives up."""
_MOST_FAILURES_IN_A_RUN = 20  # Enough to narrow a batch down to one clip.
_TICK_SECONDS = 0.1

log = logging.getLogger(__name__)


def quiet_interval(batch: float) -> float:
    """The longest that a sensor goes without a message."""
    return max(batch, 5 * MINUTE)


def back_off(failures: int, batch: float) -> float:
    """Soon at first; in a long outage no more often than the link's budget allows. Never in step."""
    longest = min(5 * batch, quiet_interval(batch))
    return min(batch / 30 * 2.0 ** min(failures - 1, 20), longest) * random.uniform(0.75, 1.25)


class Uploader:
    def __init__(
        self,
        link: Link,
        outbox: Outbox,
        replay_buffer: ReplayBuffer,
        source: Health,
        heartbeat: Heartbeat,
        batch: float,
    ) -> None:
        self.name = str(link.address)
        self.sent = self.failures = 0
        self._link, self._outbox, self._replay_buffer, self._source = link, outbox, replay_buffer, source
        self._heartbeat, self._batch = heartbeat, batch
        self._health = Health(self.name)
        self._told: Heartbeat | None = None
        """What the server last heard; `None` until it is known to be listening."""
        self._earlier = ownership.questions(outbox.store)
        """Tokens and streams of parked clips, about which the server has yet to answer."""
        self._has_warned = False
        self._wanted: tuple[Wanted, ...] = ()
        self._clips = BATCH_CLIPS
        self._strikes = self._replay_strikes = 0
        self._held_pause = batch
        self._last_reply = self._retry_held_at = -math.inf

    def run(self, stop: Event, source_ended: Event, once: bool) -> None:
        """Until stopped; or until the source has ended and all is delivered."""
        due, failures = moment(), 0
        while not stop.is_set():
            last = source_ended.is_set()
            try:
                self._outbox.date_clips()
                if moment() >= due or (not failures and (last or self._is_urgent())):
                    due = moment() + self._batch
                    self.deliver(stop, last)
                    failures = 0
                    self._health.works()
                    if last:
                        return
            except (LinkError, DiskFullError) as error:
                failures += 1
                if once and failures >= (_MOST_FAILURES_IN_A_RUN if self._told else STRIKES):
                    raise LinkError(f"{self.name}: {error}") from error
                self._health.fails(error)
                self._told = None
                due = moment() + back_off(
                    1 if once else failures, min(self._batch, MINUTE) if once else self._batch
                )
            stop.wait(_TICK_SECONDS)

    def deliver(self, stop: Event, last: bool = False) -> None:
        """One round. After a failure it opens with a heartbeat, which costs little and brings the time."""
        began = moment()
        try:
            if self._told is None:
                self._beat(self._state(self._outbox.tally.waiting))
            if self._outbox.tally.held and began >= self._retry_held_at:
                self._held_pause = min(2 * self._held_pause, max(HOUR, self._batch))
                self._retry_held_at = began + self._held_pause
                if self._send_clips(self._outbox.least_refused()):
                    self._outbox.release()
                    self._held_pause = self._batch
            left = self._outbox.ready  # Those that come meanwhile wait, or a round might never end.
            while left > 0 and not stop.is_set() and (batch := self._outbox.oldest(self._clips, BATCH_BYTES)):
                before = self._outbox.tally.held
                if self._send_clips(batch) or self._outbox.tally.held > before:
                    left -= len(batch)
                self._replay()
            state = self._state(self._outbox.tally.held)
            overdue = moment() + self._batch - self._last_reply > state.interval
            asks_may_wait = len(self._replay_buffer) and (last or self._last_reply < began)
            if state != self._told or asks_may_wait or (overdue and self._last_reply < began):
                self._beat(state)
            self._replay()
        finally:
            self._link.close()

    def _is_urgent(self) -> bool:
        """The first clip shows a new sensor's owner that it works, and a filling outbox must not wait."""
        outbox = self._outbox
        return bool(outbox.ready) and (not self.sent or outbox.tally.size > outbox.limit / 2)

    def _state(self, waiting: int) -> Heartbeat:
        source = "stalled" if self._source.stalled else "ok"
        dropped = min(self._outbox.tally.dropped, (1 << 31) - 1)
        return replace(self._heartbeat, source=source, waiting=waiting, dropped=dropped)

    def _beat(self, state: Heartbeat) -> None:
        outbox = self._outbox
        reply = self._exchange("heartbeat", replace(state, earlier=self._earlier).to_bytes())
        with suppress(DiskFullError):  # Sending makes room, and the next heartbeat asks again.
            if own := self._earlier and ownership.confirmed(outbox.store, self._earlier, reply):
                before = outbox.tally.waiting
                outbox.adopt(own)
                log.info("earlier clips that are this sensor's own: %d", outbox.tally.waiting - before)
            if reply.sensor:  # An older server gives neither a name nor an answer.
                self._earlier = ()
            ownership.note_name(outbox.store, outbox.owner, reply.sensor)
            if not self._has_warned:
                ownership.warn_of_parked(outbox.store)
                self._has_warned = True
        self._told = state

    def _send_clips(self, batch: dict[int, Record]) -> bool:
        """Whether the server has them. After failures, batches shrink to the clip to blame."""
        try:
            reply = self._exchange("packets", to_bytes(batch.values()))
            if reply.stored + reply.duplicates + reply.rejected < len(batch):
                raise LinkError("its reply does not account for every clip")
        except ClosedError:
            raise
        except LinkError as error:
            self._clips = max(1, len(batch) // 2)
            self._strikes += len(batch) == 1
            if not isinstance(error, RefusedError) and self._strikes < STRIKES:
                raise
            if len(batch) == 1:
                log.warning("%s: a clip is held back, to be tried again later: %s", self.name, error)
                self._outbox.hold(batch)
                self._strikes = 0
                if not isinstance(error, RefusedError):
                    raise
            return False
        self._outbox.forget(batch)
        if not self.sent:
            log.info("%s has the first clips", self.name)
        if reply.rejected:
            log.warning("%s set %d of %d clips aside, and shows why", self.name, reply.rejected, len(batch))
        self.sent, self.failures = self.sent + len(batch), self.failures + reply.rejected
        self._strikes, self._clips = 0, min(2 * self._clips, BATCH_CLIPS)
        return True

    def _replay(self) -> None:
        """A copy gets few tries, so that neither a fault nor a server can run up the bill."""
        for wanted in self._wanted:
            if record := self._replay_buffer.find(wanted):
                self._replay_strikes += 1
                if self._replay_strikes >= STRIKES:
                    self._replay_buffer.discard(wanted)
                self._exchange("replay", to_bytes([record]))
                self._replay_buffer.discard(wanted)
                self._replay_strikes = 0
                log.info(
                    "sent clip %d of stream %016x again as %s", record.sequence, record.stream, wanted.codec
                )

    def _exchange(self, kind: Kind, body: bytes) -> Reply:
        reply = self._link.send(kind, body)
        self._last_reply, self._wanted = moment(), reply.wanted
        self._outbox.clock.tell(reply.time)
        self._outbox.date_clips()
        return reply
