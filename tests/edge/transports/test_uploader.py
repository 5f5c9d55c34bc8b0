import socket
import ssl
import time
from dataclasses import replace

import pytest
from support.brokers import free_port, wait_until

import stapes
from stapes.codecs.container import read_records
from stapes.codecs.header import split
from stapes.edge import encoder
from stapes.edge.budget import plan
from stapes.edge.transports.base import LinkError
from stapes.edge.transports.uploader import back_off
from stapes.protocol import Reply, Token, Wanted


def sequences(server):
    return [record.sequence for record in server.records]


def test_by_default_only_digests_leave_whatever_the_server_asks(sensor, server, record):
    def ask(kind, body):
        if kind == "packets":
            server.wanted = tuple(
                Wanted(next(read_records(body)).stream, 0, name) for name in ("mel", "opus")
            )

    server.interfere = ask
    record("1.wav", 3)
    assert sensor.once()
    assert [(split(each.packet).name, len(each.packet)) for each in server.records] == [("digest", 51)] * 3
    assert server.wanted and not server.replays and server.heartbeats[0].replay == ()


@pytest.mark.slow
def test_a_clip_is_replayed_once_and_only_in_a_codec_that_the_owner_allows(sensor, server, record):
    record("1.wav", 3)
    sensor.start(replay=("mel",))
    first = wait_until(lambda: server.records)[0]
    server.wanted = tuple(
        Wanted(first.stream, *clip) for clip in [(0, "opus"), (0, "raw"), (9, "mel"), (1, "mel")]
    )
    wait_until(lambda: server.replays)
    beats = len(server.heartbeats)
    wait_until(lambda: len(server.heartbeats) > beats + 1)
    (replay,) = server.replays
    assert (replay.stream, replay.sequence, split(replay.packet).name) == (first.stream, 1, "mel")
    assert isinstance(stapes.decode(replay.packet), stapes.Spectrogram)


def test_the_replay_buffer_forgets_by_age_and_by_size(sensor, server, record, monkeypatch):
    record("1.wav")
    sensor.once()
    replay_buffer, sound = (
        encoder.ReplayBuffer(["mel"], 60),
        stapes.Waveform.from_samples([0.1, -0.1] * 1_000, 2_000),
    )
    monkeypatch.setattr(encoder, "_REPLAY_BUFFER_BYTES", 2_000)
    for sequence in range(9):
        replay_buffer.keep(sound, replace(server.records[0], stream=1, sequence=sequence))
    assert replay_buffer.find(Wanted(1, 8, "mel")) and not replay_buffer.find(Wanted(1, 0, "mel"))
    monkeypatch.setattr(encoder, "moment", lambda: 1e12)
    assert len(replay_buffer) == 0


def test_a_wrong_token_loses_nothing_and_says_why(sensor, server, record, caplog):
    path, wrong = record("1.wav", 3), Token(server.token.text[:-40] + "0" * 40)
    sensor.start(token=wrong)
    wait_until(lambda: "the token is refused (it is revoked)" in caplog.text)
    sensor.stop()
    with pytest.raises(LinkError, match="token is refused"):
        sensor.once(token=wrong)
    assert sensor.once() and sequences(server) == [0, 1, 2]
    assert wrong.text not in caplog.text and path.exists()


@pytest.mark.slow
def test_a_server_that_cannot_say_whose_a_token_is_gets_none_of_its_clips(sensor, server, record):
    record("1.wav", 3)
    other = Token.new()
    with pytest.raises(LinkError):
        sensor.once(token=other, batch=10)
    assert not sensor.once() and not server.records and server.heartbeats[0].earlier == (other.id,)
    assert sensor.once(adopt=(other.id,)) and sequences(server) == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((200, {}, b"<html>Please log in to the hotspot"), "not from a Stapes server"),
        ((200, {}, b'{"status": "ok"}'), "not from a Stapes server"),
        ((400, {}, b"<html>plain HTTP sent to an HTTPS port"), "not from a Stapes server"),
        ((200, {}, Reply(time.time()).to_bytes()), "does not account for every clip"),
        ((307, {"Location": "/elsewhere"}, b""), "follows no redirect"),
    ],
)
def test_only_a_true_receipt_makes_the_sensor_forget(sensor, server, record, caplog, answer, cause):
    record("1.wav", 3)
    server.interfere = lambda kind, body: kind == "packets" and answer
    sensor.start()
    wait_until(lambda: cause in caplog.text)
    server.interfere = lambda kind, body: None
    wait_until(lambda: len(server.records) == 3)
    assert sorted(sequences(server)) == [0, 1, 2] and "/elsewhere" not in server.requests


@pytest.mark.slow
@pytest.mark.parametrize("status", [400, 413, 500])
def test_a_clip_that_the_server_cannot_take_blocks_nothing_and_is_kept(sensor, server, record, status):
    def choke(kind, body):
        if kind == "packets" and 2 in [each.sequence for each in read_records(body)]:
            return (413, {}, b"<html>a proxy") if status == 413 else server.refusal(status)
        return None

    server.interfere = choke
    record("1.wav", 6)
    assert not sensor.once()
    assert sequences(server) == [0, 1, 3, 4, 5] and server.heartbeats[-1].waiting == 1
    server.interfere = lambda kind, body: None
    assert sensor.once() and sequences(server)[-1] == 2


@pytest.mark.slow
def test_a_server_that_is_down_or_silent_is_named(sensor):
    with pytest.raises(LinkError, match="Connection refused"):
        sensor.once(to=f"http://127.0.0.1:{free_port()}")
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(LinkError, match="timed out"):
        sensor.once(to=f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.1)


@pytest.mark.parametrize(("path", "base"), [("/", ""), ("/v1/packets", ""), ("/plant/", "/plant")])
def test_an_address_may_end_as_people_copy_it(sensor, server, path, base):
    sensor.once(to=server.url + path)
    assert server.requests == [f"{base}/v1/heartbeat"]


def test_retries_slow_down_to_the_links_budget_and_are_not_in_step():
    assert back_off(1, 60) < 3 and 200 < back_off(10**6, 60) < 400
    assert 0.75 * 86_400 <= back_off(99, 86_400) <= 1.25 * 86_400
    assert len({back_off(3, 60) for _ in range(9)}) > 1


def with_tls(server, pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return server.url.replace("http", "https")


def test_https_needs_a_trusted_certificate(sensor, server, record, certify):
    record("1.wav")
    pem = certify()
    url = with_tls(server, pem)
    with pytest.raises(LinkError, match=r"not trusted.*--ca"):
        sensor.once(to=url)
    assert server.requests == []
    assert sensor.once(to=url, authority=pem) and len(server.records) == 1


def test_a_certificate_from_the_future_points_to_the_clock(sensor, server, certify):
    pem = certify(days_ahead=5)
    with pytest.raises(LinkError, match=r"not yet valid.*this clock says"):
        sensor.once(to=with_tls(server, pem), authority=pem)


def test_the_planner_allows_for_the_bytes_that_a_real_round_takes(sensor, server, record, certify):
    counts = []

    def count(kind, body):  # Linux's TCP_INFO: bytes acknowledged and received, then segments out and in.
        info = memoryview(connections[-1].getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 144))
        counts.append(sum(info[120:136].cast("Q")) + 52 * sum(info[136:].cast("I")))

    pem, connections = certify(), []
    url = with_tls(server, pem)
    server.verify_request = lambda request, _: not connections.append(request)
    record("1.wav", 6)
    server.interfere = count
    sensor.once(to=url, authority=pem, clip=0.1, batch=60)
    planned = plan.DataPlan(plan.Packets.of("digest", 10), 1_440, 86_400, 0).daily_bytes
    public_chain = 4_000
    assert len(server.records) == 60 and planned / 2 < max(counts) + public_chain < planned
