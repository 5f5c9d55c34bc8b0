import pytest
from fastapi.testclient import TestClient
from support.serving import DEV_EUI, faulty, healthy, minutely, things_stack

import stapes
from stapes.server.access.tokens import add_token
from stapes.server.scoring.scheduler import Scorer
from stapes.server.web.app import create_app


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def api(each_database):
    with each_database.write() as connection:
        headers = bearer(add_token(connection, "Ada's script", "admin"))
    return TestClient(create_app(each_database), "http://testserver/api/v1", headers=headers)


def test_a_program_can_run_the_fleet(api, each_database):
    api.post("/sensors", json={"name": "a fan"})
    pump = api.post("/sensors", json={"name": "pump"}).json()
    path = f"/sensors/{pump['sensor_id']}"
    model = stapes.learn(healthy(0, 50)).to_archive().to_bytes()
    assert (
        api.post("/models", params={"sensor_id": pump["sensor_id"]}, content=model).json()["kind"]
        == "detector"
    )
    body = minutely([*healthy(50, 53), *faulty(10), b"\0"])
    assert (
        api.post("http://testserver/v1/packets", content=body, headers=bearer(pump["token"])).json()["stored"]
        == 13
    )
    assert api.get("/status").json()["pending_clips"] == 13
    Scorer(each_database).drain()

    assert [(each["name"], each["state"]) for each in api.get("/sensors").json()] == [
        ("pump", "alarm"),
        ("a fan", "no_data"),
    ]
    level = api.get(path).json()["level"]
    assert api.patch(path, json={"calibration": 100}).json()["level"] == level + 100
    page = api.get(f"{path}/clips", params={"limit": 5}).json()
    page += api.get(f"{path}/clips", params={"before": page[-1]["id"]}).json()
    assert [clip["sequence"] for clip in page] == list(range(12, -1, -1))
    assert api.get(f"/clips/{page[0]['id']}").json() == page[0]
    assert api.get(f"/clips/{page[0]['id']}/packet").content == faulty(10)[-1]
    assert sum(hour["flagged"] for hour in api.get(f"{path}/hours").json()) == 10
    assert [row["bytes"] for row in api.get("/set-aside").json()] == [44]

    (alarm,) = api.get("/alarms", params={"open": True}).json()
    assert [
        api.post(f"/alarms/{alarm['id']}/{action}").status_code
        for action in ("acknowledge", "normal", "normal")
    ] == [204, 204, 409]
    assert api.get("/alarms", params={"open": False}).json()[0]["ended_by"] == "Ada's script"
    assert [api.post(f"{path}/{action}").status_code for action in ("rescore", "relearn", "token")] == [
        204,
        204,
        200,
    ]
    assert (api.delete(path).status_code, api.get(path).status_code) == (204, 404)


def test_a_network_servers_webhook_feeds_a_sensor(api, each_database):
    api.post("/sensors", json={"name": "pump", "dev_eui": DEV_EUI})
    with each_database.write() as connection:
        headers = bearer(add_token(connection, "network", "lorawan"))
    reply = api.post(
        "http://testserver/v1/lorawan?event=up", content=things_stack(*healthy(0, 1)), headers=headers
    )
    assert reply.json()["stored"] == 1


def test_wrong_requests_get_a_message(api):
    for response in [
        api.post("/sensors", json={}),
        api.post("/sensors", json={"name": "a\0"}),
        api.post("/sensors", json={"name": "a", "colour": "red"}),
        api.post(
            "/sensors",
            content=b'{"name": "\\ud800", "interval": NaN}',
            headers={"Content-Type": "application/json"},
        ),
        api.post("/models", content=b"no model"),
        api.get(f"/sensors/{2**63}"),
        api.get("/sensors/1/hours?since=nan"),
        api.post("/alarms/7/acknowledge"),
    ]:
        assert 400 <= response.status_code < 500 and response.json()["error"]


def test_openapi_describes_the_routes_and_how_to_log_in(database):
    described = create_app(database).openapi()
    assert {"/v1/packets", "/v1/lorawan", "/api/v1/sensors", "/api/v1/alarms"} <= set(described["paths"])
    assert all(operation["security"] for path in described["paths"].values() for operation in path.values())
