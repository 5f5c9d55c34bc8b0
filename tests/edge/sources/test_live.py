"""The real PortAudio reads an ALSA device fed from a pipe, and the real FFmpeg a small RTSP camera."""

import base64
import ctypes.util
import os
import socketserver
import ssl
import struct
import threading
import time
from contextlib import suppress

import av
import numpy as np
import pytest
from support.audio_files import motor
from support.brokers import wait_until

import stapes
from stapes.codecs.registry import make_codec
from stapes.edge.clock import Clock
from stapes.edge.settings import parse_source
from stapes.edge.sources import live
from stapes.edge.sources.camera import listen
from stapes.errors import AudioError, MissingDependencyError

PASSWORD = "s3cr#t/@x"
NO_DEFAULT = "pcm.default { type hw; card 31 }\n"  # PortAudio crashes unless one is at least named.
SOUND = (motor(20) * 32_768).astype(">i2")
TONE = 0.25 * np.sin(2 * np.pi * 317 / 16_000 * np.arange(len(SOUND)))


class Camera(socketserver.ThreadingTCPServer):
    """Sends `SOUND` at five times its speed while `running` is set."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Session)
        self.url = f"rtsp://admin:{PASSWORD}@127.0.0.1:{self.server_address[1]}/live?key=hunter2"
        self.running = threading.Event()
        self.running.set()
        self.lost = range(0)
        self.tls, self.needs_video, self.tracks, self.pause = None, False, [], 0.008
        self.carry(SOUND)

    def carry(self, sound, frame=640, channels=1):
        self.coding, self.frame = f"L16/16000/{channels}", frame
        self.payloads = [sound[at : at + frame].tobytes() for at in range(0, len(sound), frame)]

    def carry_aac(self, sound, damaged):
        encoder = av.CodecContext.create("aac", "w")
        encoder.sample_rate, encoder.layout, encoder.format = 16_000, "mono", "fltp"
        frame = av.AudioFrame.from_ndarray(sound[None].astype("f4"), "fltp", "mono")
        frame.sample_rate = 16_000
        units = [
            b"\1" * 40 if at in damaged else bytes(unit) for at, unit in enumerate(encoder.encode(frame))
        ]
        layout = "mode=AAC-hbr;sizelength=13;indexlength=3;indexdeltalength=3;config=1408"
        self.coding, self.frame = f"MPEG4-GENERIC/16000/1\r\na=fmtp:96 {layout}", 1024
        self.payloads = [struct.pack(">HH", 16, 8 * len(unit)) + unit for unit in units]

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection, address


class _Session(socketserver.StreamRequestHandler):
    def handle(self):
        login = base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
        tracks = self.server.tracks = []
        while lines := [line.decode().strip() for line in iter(lambda: self.rfile.readline().strip(), b"")]:
            method, headers = lines[0].split()[0], dict(line.split(": ", 1) for line in lines[1:])
            status, more, body = "200 OK", "Session: 1\r\n", ""
            if headers.get("Authorization") != f"Basic {login}":
                status, more = "401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"\r\n'
            elif method == "DESCRIBE":
                body = "v=0\r\ns=x\r\nm=video 0 RTP/AVP 97\r\na=rtpmap:97 H264/90000\r\na=control:v\r\n"
                body += f"m=audio 0 RTP/AVP 96\r\na=rtpmap:96 {self.server.coding}\r\na=control:a\r\n"
            elif method == "SETUP":
                channel = 2 * len(tracks)
                tracks.append(lines[0].split()[1][-1])
                more += f"Transport: RTP/AVP/TCP;unicast;interleaved={channel}-{channel + 1}\r\n"
            head = (
                f"RTSP/1.0 {status}\r\nCSeq: {headers['CSeq']}\r\n{more}Content-Length: {len(body)}\r\n\r\n"
            )
            self.wfile.write((head + body).encode())
            if method == "PLAY" and ("v" in tracks or not self.server.needs_video):
                with suppress(OSError):
                    self.play(channel)
                return

    def play(self, channel):
        camera = self.server
        for index, payload in enumerate(camera.payloads):
            camera.running.wait()
            packet = struct.pack(">BBHII", 0x80, 96, index, camera.frame * (index + 1), 1) + payload
            if index not in camera.lost:
                self.wfile.write(struct.pack(">cBH", b"$", channel, len(packet)) + packet)
            time.sleep(camera.pause)


@pytest.fixture
def camera():
    with Camera() as running:
        threading.Thread(target=running.serve_forever, args=[0.02], daemon=True).start()
        yield running
        running.running.set()
        running.shutdown()


def samples_of(record):
    return stapes.decode(record.packet).samples


@pytest.mark.slow
def test_a_stream_is_sent_whole_and_is_opened_again_after_a_stall(sensor, server, camera, caplog):
    sensor.start(source=parse_source(camera.url), codec=make_codec("raw"), stall=1)
    wait_until(lambda: len(server.records) >= 2)
    camera.running.clear()
    wait_until(lambda: server.heartbeats[-1].source == "stalled")
    count = len(server.records)
    camera.running.set()
    wait_until(lambda: server.heartbeats[-1].source == "ok" and len(server.records) > count)
    assert np.allclose(samples_of(server.records[0]), SOUND[:16_000] / 32_768, atol=1e-4)
    assert [each.sequence for each in server.records[: count + 1]] == list(range(count + 1))
    assert "no sound for 1s" in caplog.text and "s3cr" not in caplog.text and "hunter2" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("lost", [range(10, 50), [20, 40, 49]])
def test_a_clip_begins_again_after_a_loss_however_short(sensor, server, camera, lost):
    camera.lost = lost
    sensor.once(source=parse_source(camera.url), codec=make_codec("raw"))
    assert np.allclose(samples_of(server.records[0]), SOUND[32_000:48_000] / 32_768, atol=1e-4)


def clicks(sound):
    """How far samples stray from the course of `TONE`."""
    return np.abs(sound[2:] + sound[:-2] - 2 * np.cos(2 * np.pi * 317 / 16_000) * sound[1:-1]).max()


@pytest.mark.slow
def test_a_camera_that_spoils_every_clip_is_still_heard_and_without_clicks(sensor, server, camera, caplog):
    camera.carry((TONE * 32_768).astype(">i2"))
    camera.lost = range(12, 500, 12)
    assert sensor.once(source=parse_source(camera.url), codec=make_codec("raw"))
    heard = samples_of(server.records[0])
    assert len(heard) == 16_000 and clicks(heard) < 1e-3 and "loses sound" in caplog.text
    assert camera.tracks == ["a"]


def test_damaged_or_lost_aac_costs_neither_the_connection_nor_a_wrong_sample(camera):
    camera.carry_aac(TONE[:160_000], damaged=[40, 80])
    camera.lost, camera.pause = [120], 0
    blocks = list(listen(parse_source(camera.url), None, False, None))
    assert sum(gap for _, _, gap in blocks) == 3 and len(blocks) > 85
    assert all(samples.std() == pytest.approx(TONE.std(), rel=0.1) for samples, _, _ in blocks)


@pytest.mark.slow
def test_video_is_asked_for_where_sound_needs_it(sensor, server, camera, monkeypatch):
    monkeypatch.setattr(live, "_AUDIO_ONLY_SECONDS", 0.5)
    camera.needs_video = True
    assert sensor.once(source=parse_source(camera.url)) and camera.tracks == ["v", "a"]


@pytest.mark.slow
def test_one_channel_can_be_chosen(sensor, server, camera):
    camera.carry(np.stack([0 * SOUND, SOUND], 1).astype(">i2"), 320, channels=2)
    sensor.once(source=parse_source(camera.url), codec=make_codec("raw"), channel=2)
    assert np.allclose(samples_of(server.records[0]), SOUND[:16_000] / 32_768, atol=1e-4)
    with pytest.raises(AudioError, match="no channel 3"):
        next(listen(parse_source(camera.url), None, False, 3))


def test_a_wrong_password_is_named_as_the_cause_and_never_shown(sensor, camera, caplog, capfd):
    with pytest.raises(AudioError, match="401 Unauthorized") as caught:
        sensor.once(source=parse_source(camera.url.replace("s3cr", "s3cr3")))
    said = str(caught.value) + caplog.text + "".join(capfd.readouterr())
    assert "s3cr" not in said and "hunter2" not in said


@pytest.mark.slow
@pytest.mark.parametrize("named", [None, "unifi.local", "*.cameras.example"])
def test_a_camera_on_tls_gets_the_password_only_if_it_is_trusted(sensor, camera, certify, named):
    stranger = certify(named=named)
    stranger = stranger.rename(stranger.with_name("stranger.pem"))
    tls, pem = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), certify(named=named)
    tls.load_cert_chain(pem)
    camera.tls, source = tls, parse_source(camera.url.replace("rtsp:", "rtsps:"))
    with pytest.raises(AudioError, match="--camera-ca"):
        sensor.once(source=source)
    with pytest.raises(AudioError, match="neither in"):
        sensor.once(source=source, camera_authority=stranger)
    assert not camera.tracks
    assert sensor.once(source=source, camera_authority=pem)


@pytest.mark.slow
def test_a_clock_that_starts_in_1970_and_jumps_disturbs_neither_schedule_nor_times(sensor, server, camera):
    began, slow_by = time.time(), [time.time()]
    clock = Clock(lambda: False, lambda: time.time() - slow_by[0])
    sensor.start(source=parse_source(camera.url), every=2, clock=clock)
    for count, error in enumerate([-1e8, 1e8, 0], 1):
        wait_until(lambda count=count: len(server.records) >= count)
        slow_by[0] = error
    assert all(began - 5 < each.time < time.time() for each in server.records)
    assert server.heartbeats[0].every == 2


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Adds an ALSA device that plays back a file. One that is a pipe hangs its driver when it runs dry."""
    if not ctypes.util.find_library("portaudio") or not ctypes.util.find_library("asound"):
        pytest.skip("needs PortAudio and ALSA")
    settings = tmp_path / "alsa.conf"  # In place of the system's, so that no real microphone is seen.
    settings.write_text(NO_DEFAULT)
    monkeypatch.setenv("ALSA_CONFIG_PATH", str(settings))

    def add(path):
        device = f'type file; slave.pcm {{ type null }}; file "{os.devnull}"; infile "{path}"; format raw'
        settings.write_text(f"{NO_DEFAULT}pcm.pole {{ {device} }}\n")

    return add


@pytest.mark.slow
def test_a_microphone_gives_its_samples(sensor, server, plug_in, tmp_path):
    sound = motor(3, 44_100)
    sound.tofile(tmp_path / "sound")
    plug_in(tmp_path / "sound")
    with pytest.raises(AudioError, match="The inputs are 'pole'"):
        sensor.once(source="usb")
    assert sensor.once(source="pole", codec=make_codec("raw"))
    assert np.allclose(samples_of(server.records[0]), sound[:44_100], atol=1e-4)
    np.stack([0 * sound, sound], 1).tofile(tmp_path / "sound")
    assert sensor.once(source="pole", codec=make_codec("raw"), channel=2)
    assert np.allclose(samples_of(server.records[1]), sound[:44_100], atol=1e-4)


@pytest.mark.slow
def test_a_microphone_that_is_absent_or_hangs_is_reported_and_opened_again(
    sensor, server, plug_in, tmp_path, caplog
):
    os.mkfifo(tmp_path / "pipe")
    sensor.start(source="pole", stall=1)
    wait_until(lambda: server.heartbeats and server.heartbeats[-1].source == "stalled")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDWR | os.O_NONBLOCK), "wb", buffering=0) as pipe:

        def has_heard(clips):
            pipe.write(motor(4_096 * 3 / 44_100, 44_100).tobytes())
            return len(server.records) >= clips

        plug_in(tmp_path / "pipe")
        wait_until(lambda: has_heard(1))
        caplog.clear()
        wait_until(lambda: "no sound for 1s" in caplog.text and server.heartbeats[-1].source == "stalled")
        count = len(server.records)
        wait_until(lambda: has_heard(count + 1) and server.heartbeats[-1].source == "ok")


def test_a_missing_portaudio_names_the_package(sensor, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import ctypes.util\nctypes.util.find_library = lambda _: None"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(MissingDependencyError, match="apt install libportaudio2"):
        sensor.once(source="")
