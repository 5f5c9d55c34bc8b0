"""Hands each packet to a command that drives a radio, never sooner than the radio may send."""

import base64
import os
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from threading import Event

from stapes.edge.clock import moment
from stapes.edge.health import Health
from stapes.edge.outbox.database import DiskFullError
from stapes.edge.outbox.queue import Outbox
from stapes.edge.transports.base import LinkError
from stapes.edge.transports.uploader import STRIKES
from stapes.errors import SettingError


def parse_command(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise SettingError(f"--command cannot be split into words: {error}") from None
    if not words or not shutil.which(words[0]):
        raise SettingError(f"--command names no program that can be run: {''.join(words[:1])!r}")
    return words


class Modem:
    def __init__(self, words: list[str], outbox: Outbox, spacing: float, timeout: float) -> None:
        self.name = words[0]
        self.sent = self.failures = 0
        self._words, self._outbox, self._spacing, self._timeout = words, outbox, spacing, timeout
        self._health = Health(self.name)
        # A call in an earlier boot was before moment 0, so neither restarts nor reboots shorten the wait.
        boot, last = outbox.store.recall("call", (None, None))
        self._due = 0 if last is None else spacing + (last if boot == outbox.clock.boot else 0)

    def run(self, stop: Event, source_ended: Event, once: bool) -> None:
        """Until stopped; or until the source has ended and all is sent."""
        outbox, strikes = self._outbox, 0
        while not stop.wait(0.1):
            if source_ended.is_set() and not outbox.tally.waiting:
                return
            if moment() < self._due or not outbox.tally.waiting:
                continue
            batch = outbox.oldest(1) or outbox.least_refused()
            try:
                try:
                    self._note_call()
                    self._call(next(iter(batch.values())).packet)
                except LinkError as error:
                    strikes += 1
                    if strikes % STRIKES == 0:  # Perhaps it is this packet that the modem cannot take.
                        outbox.hold(batch)
                    if once and strikes >= (2 if outbox.ready else 1) * STRIKES:
                        raise LinkError(f"{self.name}: {error}") from error
                    self._health.fails(error)
                else:
                    outbox.forget(batch)
                    self.sent, strikes = self.sent + 1, 0
                    self._health.works()
                finally:
                    self._note_call()  # Even one that failed may have been on the air, up to its end.
            except DiskFullError as error:
                self._health.fails(error)

    def _note_call(self) -> None:
        self._due = moment() + self._spacing
        self._outbox.store.note("call", (self._outbox.clock.boot, moment()))

    def _call(self, packet: bytes) -> None:
        """No shell is involved, and the packet appears only as hex or base64."""
        text = base64.b64encode(packet).decode()
        words = [word.replace("{hex}", packet.hex()).replace("{base64}", text) for word in self._words]
        try:
            with subprocess.Popen(words, stdin=subprocess.PIPE, start_new_session=True) as process:
                try:
                    process.communicate(f"{packet.hex()}\n".encode(), self._timeout)
                except subprocess.TimeoutExpired:
                    with suppress(ProcessLookupError):  # Its children too, which may hold the serial port.
                        os.killpg(process.pid, signal.SIGKILL)
                    raise LinkError(f"it did not end within {self._timeout:g} s") from None
        except OSError as error:
            raise LinkError(f"cannot run it: {error.strerror}") from error
        if process.returncode:
            raise LinkError(f"it ended with status {process.returncode}")
