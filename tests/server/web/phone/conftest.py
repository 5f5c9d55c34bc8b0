import json
from base64 import b64encode

import pytest
from fastapi.testclient import TestClient

from stapes.server.web.app import create_app
from stapes.server.web.phone import links, routes


@pytest.fixture
def impatient(monkeypatch):
    """Where nothing scores, a reply need not wait for labels."""
    monkeypatch.setattr(routes, "LABEL_WAITS", [0])


class Volunteer:
    """Speaks as the page does."""

    def __init__(self, client, token, key="0" * 32):
        self.client, self.token, self.key = client, token, key

    def post(self, body):
        return self.client.post(
            "/phone/clips", content=body, headers={"Authorization": f"Bearer {self.token}"}
        )

    def send(self, packets=(), first=0, asking=(), **fields):
        clips = [
            {"sequence": at, "start": 2 * at, "age": 0, "packet": b64encode(packet).decode(), **fields}
            for at, packet in enumerate(packets, first)
        ]
        return self.post(json.dumps({"version": 1, "key": self.key, "clips": clips, "asking": list(asking)}))


@pytest.fixture
def volunteer(impatient):
    def on(database):
        token = links.make_link(database, "walk", "https://stapes.example.org").partition("#")[2]
        return Volunteer(TestClient(create_app(database)), token)

    return on
