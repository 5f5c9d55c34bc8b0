import math
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient
from support.serving import healthy

import stapes
from stapes.server.access.tokens import add_token
from stapes.server.web.app import create_app


@pytest.mark.parametrize("rate", [2, -1, math.nan])
def test_a_model_with_an_impossible_fact_is_refused_with_the_reason(rate, database):
    with database.write() as connection:
        headers = {"Authorization": f"Bearer {add_token(connection, 'script', 'admin')}"}
    api = TestClient(create_app(database), "http://testserver/api/v1", headers=headers)
    sensor_id = api.post("/sensors", json={"name": "pump"}).json()["sensor_id"]
    model = stapes.learn(healthy(0, 10)).to_archive()
    damaged = replace(model, facts={**model.facts, "false_alarms": rate})
    reply = api.post("/models", params={"sensor_id": sensor_id}, content=damaged.to_bytes())
    assert reply.is_client_error and "false_alarms" in reply.text
