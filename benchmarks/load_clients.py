"""The sensors' side of `server_load.py`: many messages at once, over HTTP and over MQTT."""

import asyncio
import json
import threading
from base64 import b64encode
from datetime import UTC, datetime
from itertools import cycle, islice
from math import inf
from time import monotonic

from paho.mqtt.client import CallbackAPIVersion, Client

AT_ONCE = 64
"""So many messages await their replies at any time."""
_KEPT_SECONDS = 20  # A server closes a connection that is idle for 30.


def request(path, token, body):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


class Poster:
    """Connections that are kept open, and shared out among the ports."""

    def __init__(self, ports):
        self._ports, self._runner, self._connections, self._used_at = ports, asyncio.Runner(), [], -inf

    def post(self, requests, at_once=AT_ONCE):
        began = monotonic()
        self._runner.run(self._converse_all(iter(requests), at_once))
        self._used_at = began if at_once == AT_ONCE else -inf

    async def _converse_all(self, waiting, at_once):
        if monotonic() > self._used_at + _KEPT_SECONDS:
            for _, writer in self._connections:
                writer.close()
            ports = islice(cycle(self._ports), AT_ONCE)
            self._connections = [await asyncio.open_connection("127.0.0.1", port) for port in ports]
        await asyncio.gather(*(_converse(*each, waiting) for each in self._connections[:at_once]))


async def _converse(reader, writer, waiting):
    for each in waiting:
        writer.write(each)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        assert head.startswith(b"HTTP/1.1 200"), body


def publish_all(port, messages, replies=None):
    """Each is a topic and a payload. With `replies`, a topic, it waits for one there to each message."""
    client, free = Client(CallbackAPIVersion.VERSION2), threading.Semaphore(0)
    client.on_connect = lambda *_: client.subscribe(replies or "nothing")
    client.on_subscribe = lambda *_: free.release(AT_ONCE)
    setattr(client, "on_message" if replies else "on_publish", lambda *_: free.release())
    client.connect("127.0.0.1", port)
    client.loop_start()
    for topic, payload in messages:
        assert free.acquire(timeout=60)
        client.publish(topic, payload, 1)
    assert all(free.acquire(timeout=60) for _ in range(AT_ONCE))
    client.disconnect()
    client.loop_stop()


def uplink(dev_eui, counter, time, packet):
    """An event as ChirpStack v4 sends it, of a frame that one gateway heard."""
    when, uuid = datetime.fromtimestamp(time, UTC).isoformat(), "52f14cd4-c6f1-4fbd-8f87-4025e1d49242"
    device = {"tenantId": uuid, "tenantName": "Plant", "applicationId": uuid, "applicationName": "Pumps"}
    device |= {
        "deviceProfileId": uuid,
        "deviceProfileName": "Sensor",
        "deviceName": "Pump",
        "devEui": dev_eui,
    }
    heard = {"gatewayId": "0016c001f153a14c", "uplinkId": counter, "nsTime": when, "rssi": -97, "snr": 6.5}
    radio = {"lora": {"bandwidth": 125_000, "spreadingFactor": 9, "codeRate": "CR_4_5"}}
    event = {"deduplicationId": uuid, "time": when, "deviceInfo": device, "devAddr": "00189440", "dr": 3}
    event |= {"fCnt": counter, "fPort": 2, "data": b64encode(packet).decode(), "rxInfo": [heard]}
    return json.dumps({**event, "txInfo": {"frequency": 868_100_000, "modulation": radio}}).encode()
