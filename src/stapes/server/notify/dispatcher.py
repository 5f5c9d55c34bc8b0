"""Keeps a worker running for each channel, as channels come and go on the dashboard."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from stapes.server.db.database import Database
from stapes.server.db.schema import channels
from stapes.server.notify.channels import open_channel
from stapes.server.notify.channels.base import Channel, Message
from stapes.server.notify.delivery import DeliveryWorker, fingerprint
from stapes.tasks.monitor import Severity

_LOOK_SECONDS = 1
_ROWS = select(*channels.c["id", "fingerprint", "address", "site", "least_severity"])


class Dispatcher:
    def __init__(
        self, database: Database, options: Sequence[Channel], public_url: str | None, own_url: str
    ) -> None:
        """`options` are the channels that this server was started with."""
        self._database, self._public_url = database, public_url
        self._options = {
            fingerprint(each): DeliveryWorker(database, each, public_url or own_url) for each in options
        }
        self._workers: dict[object, tuple[DeliveryWorker, threading.Thread, threading.Event]] = {}
        self._least: dict[str, Severity] = {}
        self._lock = threading.Lock()

    def announce(self, message: Message, severity: Severity) -> None:
        """Tell of the server itself, with no need of the database."""
        self._follow()
        with self._lock:
            for worker, _, _ in self._workers.values():
                if severity.rank >= self._least.get(fingerprint(worker.outlet), Severity.WARNING).rank:
                    worker.announce(message)

    def run(self, stopping: threading.Event) -> None:
        self._follow()
        while not stopping.wait(_LOOK_SECONDS):
            self._follow()
        with self._lock:
            for _, _, ending in self._workers.values():
                ending.set()
            for _, thread, _ in self._workers.values():
                thread.join()

    def _follow(self) -> None:
        with self._lock:
            for key in self._options.keys() - self._workers.keys():
                self._start(key, self._options[key])
        with suppress(SQLAlchemyError), self._database.read() as connection, self._lock:
            rows = connection.execute(_ROWS).all()
            self._least = {row.fingerprint: row.least_severity for row in rows}
            stored = {
                (row.id, row.address, row.site): row
                for row in rows
                if row.address and row.fingerprint not in self._options
            }
            for gone in self._workers.keys() - stored.keys() - self._options.keys():
                self._workers.pop(gone)[2].set()
            for new in stored.keys() - self._workers.keys():
                row = stored[new]
                site = self._public_url or row.site
                self._start(new, DeliveryWorker(self._database, open_channel(row.address), site, row.id))

    def _start(self, key: object, worker: DeliveryWorker) -> None:
        ending = threading.Event()
        thread = threading.Thread(target=worker.run, args=[ending], daemon=True)
        thread.start()
        self._workers[key] = worker, thread, ending
