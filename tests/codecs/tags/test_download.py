"""Fetching a tagger, from a stand-in for the Hugging Face hub on this machine."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, file_download
from support.taggers import tagger_graph

from stapes import ModelError, SettingError
from stapes.codecs.tags import download
from stapes.codecs.tags.download import DEFAULT_TAGGER, default_is_fetched, tagger_files
from stapes.codecs.tags.tagger import Tagger

MODEL = tagger_graph([500] * 527)
REVISION = download._REVISION
PINNED = f"/{DEFAULT_TAGGER}/resolve/{REVISION}/model.onnx"
COMMIT = "1" * 40


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        content = self.server.files.get(self.path)
        self.send_response(404 if content is None else 200)
        self.send_header("X-Repo-Commit", REVISION if self.path == PINNED else COMMIT)
        if content is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("ETag", f'"{hashlib.sha256(content or b"").hexdigest()}"')
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.requests = {PINNED: MODEL}, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        # Older releases keep a copy of it.
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        assert file_download.hf_hub_url("city/plain", "model.onnx").startswith(address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(download, "_SHA256", hashlib.sha256(MODEL).hexdigest())
        monkeypatch.setattr(download, "_REVISION", REVISION)
        yield server
        server.shutdown()


def test_the_default_is_fetched_once_at_its_pinned_revision(hub):
    assert not default_is_fetched()
    assert len(Tagger(*tagger_files(DEFAULT_TAGGER)).classes) == 527
    assert ("GET", PINNED) in hub.requests
    hub.requests.clear()
    assert default_is_fetched()
    assert tagger_files(DEFAULT_TAGGER)[0].read_bytes() == MODEL
    assert not hub.requests


def test_a_damaged_copy_is_fetched_again(hub):
    tagger_files(DEFAULT_TAGGER)[0].write_bytes(MODEL[:100])
    assert tagger_files(DEFAULT_TAGGER)[0].read_bytes() == MODEL


def test_another_file_than_the_pinned_one_is_refused(hub):
    hub.files[PINNED] = tagger_graph()
    with pytest.raises(ModelError, match="another SHA-256"):
        tagger_files(DEFAULT_TAGGER)


def test_another_model_comes_with_the_labels_of_the_same_commit_if_it_has_any(hub):
    hub.files |= {f"/city/{name}/resolve/main/model.onnx": MODEL for name in ("plain", "listed")}
    hub.files[f"/city/listed/resolve/{COMMIT}/labels.csv"] = b"0,/m/09x0r"
    assert tagger_files("city/plain")[1] is None
    assert tagger_files("city/listed")[1].read_bytes() == b"0,/m/09x0r"


def test_a_tagger_that_cannot_be_had_is_refused_with_the_way_out(hub):
    with pytest.raises(ModelError, match=r"no folder.*Offline, give --tagger"):
        tagger_files("city/absent")
    with pytest.raises(SettingError, match="neither a folder nor"):
        tagger_files("./absent")
