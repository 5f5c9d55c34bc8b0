"""Where events go: a webhook, or a broker with Home Assistant's discovery."""

import base64
import json
import urllib.request
from http.client import HTTPException
from typing import Any, Protocol, get_args
from urllib.error import HTTPError

from sqlalchemy import select

from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow, State, alarms, sensors
from stapes.server.fleet.events import HEADLINES
from stapes.server.fleet.listing import WITH_ALARM
from stapes.server.mqtt_client import MqttClient
from stapes.server.text import iso
from stapes.tasks.monitor import Severity
from stapes.util.urls import Address

EVENTS_TOPIC = "stapes/events"
_WEBHOOK_SECONDS = 10
_MESSAGE_AT_FAULT = (400, 413, 415, 422)
_STATES = select(
    *sensors.c["id", "name", "state", "detail", "state_since", "alarm_id", "severity"], alarms.c.diagnosis
).select_from(WITH_ALARM)
# Home Assistant's entities for each sensor: its component, and what is particular to it.
_ENTITIES: dict[str, tuple[str, dict[str, Any]]] = {
    "state": (
        "sensor",
        {"device_class": "enum", "options": get_args(State), "value_template": "{{ value_json.state }}"},
    ),
    "severity": (
        "sensor",
        {"device_class": "enum", "options": list(Severity), "value_template": "{{ value_json.severity }}"},
    ),
    "alarm": (
        "binary_sensor",
        {"device_class": "problem", "value_template": "{{ 'ON' if value_json.alarm_id else 'OFF' }}"},
    ),
}


class UnwantedError(OSError):
    """The receiver will never take this message."""


class Channel(Protocol):
    kind: str
    name: str
    """Fit for a log."""
    address: str

    def prepare(self) -> bool:
        """Whether to try sending now."""

    def send(self, message: dict[str, Any]) -> None:
        """Returns when the receiver has the message, or raises an `OSError`."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Webhook:
    kind = "webhook"

    def __init__(self, url: str) -> None:
        address = Address.parse(url, "a webhook's address", ("http", "https"))
        self.name, self.address, self._url = str(address), address.with_secrets, address.site + address.path
        self._headers = {"Content-Type": "application/json", "User-Agent": "stapes"}
        if address.user:
            login = f"{address.user}:{address.password}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def prepare(self) -> bool:
        return True

    def send(self, message: dict[str, Any]) -> None:
        request = urllib.request.Request(self._url, json.dumps(message).encode(), self._headers)
        try:
            self._opener.open(request, timeout=_WEBHOOK_SECONDS).close()
        except HTTPError as error:
            error.close()
            failure = UnwantedError if error.code in _MESSAGE_AT_FAULT else ConnectionError
            raise failure(f"it answered with status {error.code}") from None
        except HTTPException as error:
            raise ConnectionError(f"it does not speak HTTP ({type(error).__name__})") from None


class HomeAssistantChannel:
    """Publishes events, and keeps each sensor's state and discovery messages retained."""

    kind = "mqtt"

    def __init__(self, link: MqttClient, database: Database) -> None:
        self.name = self.address = link.name
        self._link, self._database = link, database
        self._announced = 0

    def prepare(self) -> bool:
        if not self._link.client.is_connected():
            return False
        if self._announced != (connections := self._link.connections):  # The broker may have lost them.
            with self._database.read() as connection:
                sensor_ids = connection.scalars(select(sensors.c.id)).all()
            for sensor_id in sensor_ids:
                self._link.publish(self._retained(sensor_id))
            self._announced = connections
        return True

    def send(self, message: dict[str, Any]) -> None:
        event = [(EVENTS_TOPIC, json.dumps(message), False)] if message["event"] in HEADLINES else []
        self._link.publish(self._retained(message["sensor_id"]) + event)

    def _retained(self, sensor_id: int) -> list[tuple[str, str, bool]]:
        """How the sensor stands now. Empty payloads take a removed one away."""
        with self._database.read() as connection:
            sensor = connection.execute(_STATES.where(sensors.c.id == sensor_id)).first()
        device = f"stapes_{self._database.identity}_{sensor_id}"
        state_topic = f"stapes/state/{self._database.identity}/{sensor_id}"
        payloads = {}
        for entity, (component, particulars) in _ENTITIES.items():
            payloads[f"homeassistant/{component}/{device}/{entity}/config"] = sensor and {
                "name": entity.capitalize(),
                "unique_id": f"{device}_{entity}",
                "state_topic": state_topic,
                "json_attributes_topic": state_topic,
                "device": {"identifiers": [device], "name": sensor.name, "manufacturer": "Stapes"},
                **particulars,
            }
        payloads[state_topic] = sensor and _state(sensor)
        return [(topic, json.dumps(payload) if payload else "", True) for topic, payload in payloads.items()]


def _state(sensor: AnyRow) -> dict[str, Any]:
    told = {"sensor": sensor.name, "state": sensor.state, "detail": sensor.detail}
    told |= {"severity": sensor.severity, "diagnosis": sensor.diagnosis}
    return {**told, "since": iso(sensor.state_since), "alarm_id": sensor.alarm_id}
