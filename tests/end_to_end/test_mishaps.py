import random
import time
from collections import Counter

import numpy as np
import pytest
from support.brokers import wait_until
from support.labelled_sounds import write_sound
from support.serving import stored_clips

from stapes.codecs.files.records import records_of
from stapes.codecs.registry import make_codec
from stapes.server.db.database import Database

CLIP = 0.2
# So small an outbox takes a file in many pieces, and so sends it in many batches.
OPTIONS = ("--clip", CLIP, "--outbox-size", "3kB", "--timeout", "1s")


def test_every_clip_is_stored_exactly_once_though_sensor_broker_and_server_are_killed(site, tmp_path):
    chance = random.Random(6)
    sensors = [site.add(transport, transport) for transport in ("http", "mqtt")]
    victims = [*sensors, site.broker, site.server] * 2
    chance.shuffle(victims)
    expected, interrupted = Counter(), 0

    with sensors[0].running(*OPTIONS), sensors[1].running(*OPTIONS), Database.open(site.data) as database:

        def stored(sensor):
            return Counter(clip.packet for clip in stored_clips(database, sensor.id))

        for turn, victim in enumerate(victims):
            path = write_sound(tmp_path / f"{turn}.wav", np.random.default_rng(turn).normal(0, 0.1, 192_000))
            watched = victim if victim in sensors else sensors[1 if victim is site.broker else turn % 2]
            before = expected.total()
            expected.update(record.packet for record in records_of(path, make_codec("digest"), CLIP))
            for sensor in sensors:
                sensor.record([path])
            wait_until(lambda: stored(watched).total() > before, "new clips")  # noqa: B023
            time.sleep(chance.uniform(0, 0.3))
            victim.kill()
            interrupted += stored(watched).total() < expected.total()
            victim.start(*(OPTIONS if victim in sensors else ()))

        for sensor in sensors:
            wait_until(lambda: stored(sensor).total() >= expected.total(), "all clips")  # noqa: B023
        for sensor in sensors:
            sensor.kill()
            sensor.send([], *OPTIONS[:4])  # Whatever it would still send a second time.
            assert stored(sensor) == expected
            assert sensor.status()["heartbeat"]["dropped"] == 0
    assert interrupted and site.get("set-aside") == []


@pytest.mark.parametrize("transport", ["http", "mqtt"])
def test_clips_wait_while_a_token_is_revoked_and_arrive_with_the_new_one(site, command, tmp_path, transport):
    sensor = site.add(f"revoked-{transport}", transport)
    token = command("sensor", "token", sensor.name, "--data", site.data)
    sensor.record([write_sound(tmp_path / "1.wav", np.random.default_rng(0).normal(0, 0.1, 16_000))])
    with sensor.running("--timeout", "1s"):
        wait_until(lambda: "the token is refused" in (site.root / f"{sensor.name}.log").read_text())
    assert len(sensor.send([], "--token", token)) == 1
