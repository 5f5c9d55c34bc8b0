import json
import os
import shutil
from base64 import b64encode
from contextlib import ExitStack
from hashlib import sha256
from types import SimpleNamespace

import pytest
import soundfile
from fastapi.testclient import TestClient
from playwright.sync_api import expect
from server.web.phone.page_actions import press
from server.web.phone.witness import BELLS, Wire
from support.brokers import HOST
from support.browsers import PHONE, chromium, serving, visiting

from stapes.server.web.app import create_app
from stapes.server.web.phone import links, routes, runtime

STOCKHOLM = {"latitude": 59.329323, "longitude": 18.068581}
# Keeps what the page gets from the browser, so that a test can do to it what a phone would.
SPY = """
    const open = navigator.mediaDevices?.getUserMedia.bind(navigator.mediaDevices);
    if (open) navigator.mediaDevices.getUserMedia = async (wanted) => {
        const stream = await open(wanted);
        [window.track] = stream.getAudioTracks();
        return stream;
    };
    window.AudioContext = class extends AudioContext {
        constructor(options = { sampleRate: window.deviceRate }) { super(options); window.audio = this; }
    };
"""


@pytest.fixture(scope="session")
def _runtime_files():
    if not (os.environ.get(runtime.RUNTIME_VARIABLE) or shutil.which("npm")):
        pytest.skip(f"needs npm, or {runtime.RUNTIME_VARIABLE}")
    return runtime.obtain()


@pytest.fixture
def web_runtime(_runtime_files, tmp_path_factory, monkeypatch):
    """The real ONNX Runtime Web, obtained once."""
    return named_runtime(_runtime_files, tmp_path_factory.mktemp("runtime"), monkeypatch)


@pytest.fixture
def small_runtime(tmp_path_factory, monkeypatch):
    """Two small files in its place, where no browser runs them."""
    files = {name: name.encode() for name in runtime.SHA256}
    monkeypatch.setattr(runtime, "SHA256", {name: sha256(files[name]).hexdigest() for name in files})
    return named_runtime(files, tmp_path_factory.mktemp("runtime"), monkeypatch)


def named_runtime(files, folder, monkeypatch):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    monkeypatch.setenv(runtime.RUNTIME_VARIABLE, str(folder))
    return folder


@pytest.fixture
def impatient(monkeypatch):
    """Where nothing scores, a reply need not wait for labels."""
    monkeypatch.setattr(routes, "LABEL_WAITS", [0])


class Volunteer:
    """Speaks as the page does."""

    def __init__(self, client, token, key="0" * 32):
        self.client, self.token, self.key = client, token, key

    def get(self, path, **headers):
        return self.client.get(f"/phone/{path}", headers={"Authorization": f"Bearer {self.token}", **headers})

    def post(self, body, path="clips"):
        return self.client.post(
            f"/phone/{path}", content=body, headers={"Authorization": f"Bearer {self.token}"}
        )

    def withdraw(self, *sequences):
        return self.post(json.dumps({"version": 1, "key": self.key, "sequences": sequences}), "withdrawals")

    def send(self, packets=(), first=0, asking=(), **fields):
        clips = [
            {"sequence": at, "start": 2 * at, "age": 0, "packet": b64encode(packet).decode(), **fields}
            for at, packet in enumerate(packets, first)
        ]
        return self.post(json.dumps({"version": 1, "key": self.key, "clips": clips, "asking": list(asking)}))


@pytest.fixture
def volunteer(impatient, tagger, small_runtime):
    def on(database, name="walk", **options):
        token = links.make_link(database, name, "https://stapes.example.org", **options).partition("#")[2]
        return Volunteer(TestClient(create_app(database)), token)

    return on


@pytest.fixture(scope="module")
def bells(recordings):
    return soundfile.read(recordings / "esc50" / "audio" / BELLS)


@pytest.fixture(scope="module")
def browser(bells, tmp_path_factory):
    microphone = tmp_path_factory.mktemp("microphone") / "bells.wav"
    soundfile.write(microphone, *bells)
    with chromium(
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}",
        f"--host-resolver-rules=MAP plain.test {HOST}",
    ) as opened:
        yield opened


@pytest.fixture
def site(database, browser, impatient, tagger, web_runtime):
    wire = Wire(create_app(database))
    with serving(wire) as url, ExitStack() as stack:

        def visit(script="", url=url, permissions=("microphone", "geolocation"), ready=True, **options):
            options |= {"permissions": permissions, "geolocation": STOCKHOLM}
            page = stack.enter_context(visiting(browser, url, PHONE, **options))
            page.add_init_script(SPY + script)
            page.goto(f"/phone/#{site.link.partition('#')[2]}")
            if ready:
                press(page, "Download")
                expect(page.get_by_role("button", name="Start recording")).to_be_enabled()
            return page

        site = SimpleNamespace(url=url, link=links.make_link(database, "walk", url), wire=wire, visit=visit)
        yield site
