"""A classifier made by hand, which tells a whistle from plain noise, and a learned codec's weights."""

from functools import cache
from pathlib import Path

import numpy as np
import onnx.parser

from stapes.codecs.registry import make_codec
from stapes.tasks.classify.base import make_network
from stapes.tasks.classify.calibration import Calibration
from stapes.tasks.classify.datasets.groups import esc50_groupings
from stapes.tasks.classify.model import Classifier
from support.serving import sounds

WEIGHTS = Path(__file__).parents[1] / "codecs" / "twostage" / "pinned.weights"


def whistles(count):
    return sounds(2_000, count, codec="mel:400")


def rain(count):
    return sounds(None, count, 0.1, "mel:400")


@cache
def classifier_for(labels):
    codec, network = make_codec("mel:400"), make_network("by hand")
    whistle, noise = (
        network.batch(network.hear(codec, clips(1)[0]))[0].mean(axis=-1) for clips in (whistles, rain)
    )
    direction = (whistle - noise) / np.linalg.norm(whistle - noise)
    middle = float(direction @ (whistle + noise) / 2)
    graph = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        g (float[n, bands, frames] picture) => (float[n, 2] logits, float[n, 2] embedding)
        <float[{len(direction)}, 2] w = {{{", ".join(f"{x:f}, {-x:f}" for x in direction)}}},
         float[2] b = {{{-middle:f}, {middle:f}}}> {{
            spectrum = ReduceMean <axes = [2], keepdims = 0> (picture)
            logits = Gemm(spectrum, w, b)
            embedding = Identity(logits)
        }}""")
    calibrations = [Calibration(rate, 1, 1e9) for rate in (100, 3_000)]
    exported = np.frombuffer(graph.SerializeToString(), np.uint8)
    return Classifier(codec, network, labels, esc50_groupings(labels), calibrations, 1, exported, np.eye(2))
