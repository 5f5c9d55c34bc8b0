import pytest
from support.machines import pump_packets
from support.serving import Machine, pack_all, rows
from support.viewing import names, words

from stapes.server.db import schema
from stapes.server.fleet import coverage


@pytest.mark.slow
def test_a_machine_that_learned_its_fault_as_healthy_stands_out(database, client, monkeypatch):
    def sister(name, seed, count=21, group="Pumps", rpm=1470, **sound):
        machine = Machine(database, name, baseline_clips=20, group_name=group, rpm=rpm)
        machine.play(pump_packets(count, seed, seconds=2, **sound))
        return machine

    worn = sister("worn", 0, bearing_wear=1)
    sister("quiet", 1, gain=0.1, rpm=1480)
    sister("loud", 2, gain=2, size=115)
    assert words(client.get("/sisters?group=pumps")).count("it takes 4 heard machines") == 3
    sister("plain", 3, group="PUMPS")
    sister("fast", 4, rpm=2950, shaft_hz=49)
    sister("new", 5, count=3)

    members = {each["sensor"]: each for each in client.get("/api/v1/sisters?group=pumps").json()}
    assert worn.state == "healthy" and [name for name in members if members[name]["stands_out"]] == ["worn"]
    assert [name for name in members if members[name]["difference"] is None] == ["new", "fast"]
    assert names(page := client.get("/sisters?group=Pumps"))[0] == "worn" and "Impacts at" in words(page)
    assert client.get("/api/v1/sisters?group=fans").status_code == 404
    pack_all(database)
    assert rows(database, schema.clip_blocks)
    assert client.get("/api/v1/sisters?group=pumps").json() == list(members.values())

    for page in ("/groups", "/report"):
        assert "5 healthy" in words(client.get(page)).lower()
    monkeypatch.setattr(coverage.outage, "reason", "the server's disk is full")
    for page in ("/groups", "/report"):
        assert "6 no data" in (during := words(client.get(page)).lower()) and "healthy" not in during
    assert words(client.get("/sisters?group=pumps")).count("It has no data now") == 4
