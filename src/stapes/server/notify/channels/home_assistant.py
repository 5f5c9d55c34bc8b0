"""A broker: it gets events, and keeps each sensor's state and Home Assistant's discovery messages."""

import json
import time
from typing import Any, get_args

from sqlalchemy import select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow, State, alarms, sensors
from stapes.server.fleet import coverage
from stapes.server.fleet.events import HEADLINES
from stapes.server.fleet.listing import WITH_ALARM
from stapes.server.mqtt_client import MqttClient
from stapes.server.notify.channels.base import Channel, Message
from stapes.server.text import iso
from stapes.tasks.monitor import Severity

EVENTS_TOPIC = "stapes/events"
_LOOK_SECONDS = 3
_AT_ONCE = 100
_STATES = select(
    *sensors.c["id", "name", "alarm_id", "severity"], *coverage.STANDING, alarms.c.diagnosis
).select_from(WITH_ALARM)
_UNWATCHED = select(sensors.c.id, coverage.GAP).where(coverage.IS_UNWATCHED)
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

Publication = tuple[str, str, bool]


class HomeAssistantChannel(Channel):
    kind = "mqtt"

    def __init__(self, link: MqttClient, database: Database) -> None:
        """Make it before the link starts, since it leaves the last will."""
        self.name = self.address = link.name
        self._link, self._database = link, database
        self._availability = f"stapes/availability/{database.identity}"
        self._server_topic = f"stapes/server/{database.identity}"
        self._announced, self._looked_at = 0, 0.0
        self._unwatched: set[tuple[int, str]] = set()
        self._trouble = ""
        link.leave_will(self._availability, "offline")

    def prepare(self) -> bool:
        if not self._link.client.is_connected():
            return False
        is_new = self._announced != (connections := self._link.connections)  # The broker may have lost all.
        if is_new or time.monotonic() > self._looked_at + _LOOK_SECONDS:
            self._looked_at, availability = time.monotonic(), "online"
            try:
                self._refresh(is_new)
                self._announced = connections
            except (DBAPIError, PoolTimeoutError):
                availability = "offline"
            # Said again each time, since the will of another server of this installation may undo it.
            self._link.publish([(self._availability, availability, True)])
        return True

    def send(self, message: Message) -> None:
        event = [(EVENTS_TOPIC, json.dumps(message), False)] if message["event"] in HEADLINES else []
        if message["sensor_id"] is None:
            self._trouble = message["detail"] if message["event"] == "server_trouble" else ""
            self._link.publish(self._of_the_server() + event)
        else:
            self._link.publish(self._retained([message["sensor_id"]]) + event)

    def _refresh(self, everything: bool) -> None:
        """No event tells that a sensor is not watched, or is watched again."""
        with self._database.read() as connection:
            unwatched = {(sensor_id, why) for sensor_id, why in connection.execute(_UNWATCHED)}
            due = {sensor_id for sensor_id, _ in unwatched ^ self._unwatched}
            if everything:
                due = set(connection.scalars(select(sensors.c.id)))
        if everything:
            self._link.publish(self._of_the_server())
        in_order = sorted(due)
        for first in range(0, len(in_order), _AT_ONCE):
            self._link.publish(self._retained(in_order[first : first + _AT_ONCE]))
        self._unwatched = unwatched

    def _of_the_server(self) -> list[Publication]:
        device = f"stapes_{self._database.identity}"
        config = self._config(device, "Stapes server", "trouble", self._server_topic)
        config |= {"device_class": "problem", "value_template": "{{ 'ON' if value_json.trouble else 'OFF' }}"}
        return [
            (f"homeassistant/binary_sensor/{device}/trouble/config", json.dumps(config), True),
            (self._server_topic, json.dumps({"trouble": self._trouble}), True),
        ]

    def _retained(self, sensor_ids: list[int]) -> list[Publication]:
        """How the sensors stand now."""
        with self._database.read() as connection:
            found = {row.id: row for row in connection.execute(_STATES.where(sensors.c.id.in_(sensor_ids)))}
        return [each for sensor_id in sensor_ids for each in self._of_sensor(sensor_id, found.get(sensor_id))]

    def _of_sensor(self, sensor_id: int, sensor: "AnyRow | None") -> list[Publication]:
        """Empty payloads take a removed one away."""
        device = f"stapes_{self._database.identity}_{sensor_id}"
        state_topic = f"stapes/state/{self._database.identity}/{sensor_id}"
        payloads = {}
        for entity, (component, particulars) in _ENTITIES.items():
            config = sensor and self._config(device, sensor.name, entity, state_topic) | particulars
            payloads[f"homeassistant/{component}/{device}/{entity}/config"] = config
        payloads[state_topic] = sensor and _state(sensor)
        return [(topic, json.dumps(payload) if payload else "", True) for topic, payload in payloads.items()]

    def _config(self, device: str, name: str, entity: str, state_topic: str) -> dict[str, Any]:
        return {
            "name": entity.capitalize(),
            "unique_id": f"{device}_{entity}",
            "state_topic": state_topic,
            "json_attributes_topic": state_topic,
            "availability_topic": self._availability,
            "device": {"identifiers": [device], "name": name, "manufacturer": "Stapes"},
        }


def _state(sensor: AnyRow) -> dict[str, Any]:
    told = {"sensor": sensor.name, "state": sensor.state, "detail": sensor.detail}
    told |= {"severity": sensor.severity, "diagnosis": sensor.diagnosis}
    return {**told, "since": iso(sensor.state_since), "alarm_id": sensor.alarm_id}
