"""A server that notes all that reaches it, and a small classifier of real sounds."""

import csv
import json
from types import SimpleNamespace

import numpy as np
import onnx.parser
import soundfile
from starlette.responses import Response

import stapes
from stapes.codecs.registry import make_codec
from stapes.tasks.classify.base import make_network
from stapes.tasks.classify.calibration import Calibration
from stapes.tasks.classify.datasets.groups import esc50_groupings
from stapes.tasks.classify.model import Classifier

LABELS = ["church_bells", "rain"]
BELLS = "4-150364-A-46.ogg"


def nearest_mean_classifier(esc50):
    """The nearest mean spectrum, learned from fold 1. `BELLS` is of fold 4."""
    codec, network = make_codec("mel:400"), make_network("nearest mean")
    spectra = {label: [] for label in LABELS}
    for row in csv.DictReader((esc50 / "meta" / "esc50.csv").read_text().splitlines()):
        if row["fold"] == "1" and row["category"] in LABELS:
            packet = stapes.encode(*soundfile.read(esc50 / "audio" / row["filename"]), "mel:400")
            spectra[row["category"]].append(network.batch(network.hear(codec, packet))[0].mean(axis=-1))
    means = np.array([np.mean(spectra[label], axis=0) for label in LABELS])
    weights, biases = (", ".join(f"{x:f}" for x in each.flat) for each in (means.T, -(means**2).sum(1) / 2))
    graph = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        g (float[n, bands, frames] picture) => (float[n, 2] logits, float[n, 2] embedding)
        <float[{means.shape[1]}, 2] w = {{{weights}}}, float[2] b = {{{biases}}}> {{
            spectrum = ReduceMean <axes = [2], keepdims = 0> (picture)
            logits = Gemm(spectrum, w, b)
            embedding = Identity(logits)
        }}""")
    exported = np.frombuffer(graph.SerializeToString(), np.uint8)
    calibrations = [Calibration(400, 10, 1e9)]
    return Classifier(codec, network, LABELS, esc50_groupings(LABELS), calibrations, 1, exported, np.eye(2))


class Wire:
    """Stands before the application, as a proxy does."""

    def __init__(self, app):
        self.app, self.requests = app, []
        self.is_down = self.loses_replies = False

    @property
    def clips(self):
        return [
            clip for each in self.requests if each.body for clip in json.loads(each.body).get("clips", [])
        ]

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if self.is_down:
            return await Response(status_code=502)(scope, receive, send)
        address = scope["raw_path"] + scope["query_string"]
        request = SimpleNamespace(address=address, headers=dict(scope["headers"]), body=b"")
        self.requests.append(request)

        async def noting():
            message = await receive()
            request.body += message.get("body", b"")
            return message

        async def losing(_):
            pass

        if not self.loses_replies:
            return await self.app(scope, noting, send)
        await self.app(scope, noting, losing)
        return await Response(status_code=502)(scope, receive, send)
