"""A history whose digests can be packed."""

import random

from stapes.codecs.container import Record, to_bytes
from stapes.server.db import schema
from stapes.server.ingest import store
from support.serving import (
    LAST_YEAR,
    Machine,
    dead,
    faulty,
    healthy,
    rows,
)


def send(machine, records):
    reply = store.take_packets(machine.database, machine.id, to_bytes(records))
    machine.scorer.drain()
    return reply.stored, reply.duplicates, reply.rejected


def tangled(database):
    """A pump that learns, stops and fails. A second stream overlaps it, out of order and with equal times."""
    pump, neighbour, chance = Machine(database), Machine(database, "fan"), random.Random(0)
    for packets in (healthy(0, 120), dead(10), healthy(0, 120), healthy(0, 40), faulty(12)):
        pump.play(packets)
        neighbour.play(healthy(0, 9))
    late = [
        Record(packet, 2**64 - 1, 250 + n, LAST_YEAR + 600 * chance.randrange(25), 0, 2)
        for n, packet in enumerate(healthy(0, 60))
    ]
    send(pump, chance.sample(late, len(late)))
    return pump


def blocks(database):
    return rows(database, schema.clip_blocks)
