import time
from contextlib import contextmanager

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client
from support.brokers import HOST, Broker, wait_until

from stapes.edge.transports.base import LinkError
from stapes.protocol import SUBSCRIPTIONS, Envelope, Reply, Token

PASSWORD = "p@ss:w0rd"


@contextmanager
def answering(broker, server, pem=None, signed=True):
    """The stand-in server behind a broker. Yields every payload that crosses it."""
    payloads, subscribed = [], []

    def answer(client, _, message):
        payloads.append(message.payload)
        envelope = Envelope.parse(message.topic, message.payload)
        if envelope.is_signed_by(server.token.public_key):
            payload = envelope.answer(server.take(envelope.kind, envelope.body), signed and server.token.hash)
        else:
            payload = envelope.answer(Reply(time.time(), status=401), None)
        client.publish(envelope.reply_topic, payload)

    client = Client(CallbackAPIVersion.VERSION2)
    client.username_pw_set("plant", PASSWORD)
    if pem:
        client.tls_set(str(pem), str(pem))
    client.on_connect = lambda *_: client.subscribe([(topic, 0) for topic in SUBSCRIPTIONS])
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.on_message = answer
    client.connect(HOST, broker.port)
    client.loop_start()
    try:
        wait_until(lambda: subscribed)
        yield payloads
    finally:
        client.disconnect()
        client.loop_stop()


def test_clips_cross_a_broker_with_tls_and_a_login_and_the_token_does_not(
    sensor, server, record, certify, tmp_path, caplog
):
    record("1.wav", 3)
    pem = certify()
    with (
        Broker(tmp_path, {"plant": PASSWORD}, [f"certfile {pem}", f"keyfile {pem}"]) as broker,
        answering(broker, server, pem) as payloads,
    ):
        with pytest.raises(LinkError, match="refuses the login: Not authorized"):
            sensor.once(to=f"mqtts://plant:wrong@{HOST}:{broker.port}", authority=pem)
        with pytest.raises(LinkError, match="not trusted"):
            sensor.once(to=f"mqtts://plant:{PASSWORD}@{HOST}:{broker.port}")
        assert sensor.once(to=f"mqtts://plant:{PASSWORD}@{HOST}:{broker.port}", authority=pem)
    assert len(server.records) == 3
    assert server.token.text[-40:].encode() not in b"".join(payloads) and "w0rd" not in caplog.text


def test_a_broker_that_asks_for_a_client_certificate_gets_it(sensor, server, record, certify, tmp_path):
    record("1.wav", 3)
    pem = certify()
    asking = [f"{name} {pem}" for name in ("certfile", "keyfile", "cafile")] + ["require_certificate true"]
    with Broker(tmp_path, settings=asking) as broker, answering(broker, server, pem):
        given = {"to": f"mqtts://{HOST}:{broker.port}", "authority": pem}
        with pytest.raises(LinkError, match="--mqtt-cert"):
            sensor.once(**given)
        assert sensor.once(**given, certificate=pem, key=pem)
    assert len(server.records) == 3


def test_only_the_servers_signed_reply_is_a_receipt(sensor, server, record, tmp_path, caplog):
    record("1.wav", 3)
    with Broker(tmp_path) as broker:
        with pytest.raises(LinkError, match="no server answers"):
            sensor.once(to=broker.url, timeout=0.3)
        with answering(broker, server, signed=False), pytest.raises(LinkError):
            sensor.once(to=broker.url, timeout=0.3)
        with answering(broker, server):
            sensor.start(to=broker.url, token=Token(server.token.text[:-40] + "0" * 40), timeout=0.5)
            wait_until(lambda: "the token is refused" in caplog.text)
            sensor.stop()
            assert sensor.once(to=broker.url)
    assert [each.sequence for each in server.records] == [0, 1, 2]


def test_batches_shrink_to_what_a_broker_lets_through(sensor, server, record, tmp_path):
    record("1.wav", 8)
    with Broker(tmp_path, settings=["max_packet_size 400"]) as broker, answering(broker, server):
        assert sensor.once(to=broker.url)
    assert [each.sequence for each in server.records] == list(range(8))
