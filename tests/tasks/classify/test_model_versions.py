from dataclasses import replace

import numpy as np
import pytest
from support.labelled_sounds import RATE, simulated

import stapes
from stapes.archive import Archive
from stapes.errors import ModelError
from stapes.tasks.classify.model import Classifier

onnx = pytest.importorskip("onnx")


def stored(version, logits, strangest, **facts):
    """A model file whose network always gives these logits, and an embedding of (3, 4)."""
    graph = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        g (float[n, bands, frames] picture) => (float[1, {len(logits)}] logits, float[1, 2] embedding) {{
            logits = Constant <value = float[1, {len(logits)}] {{{", ".join(map(str, logits))}}}> ()
            embedding = Constant <value = float[1, 2] {{3.0, 4.0}}> ()
        }}""")
    facts |= {
        "codec": "mel:400",
        "family": "backbone",
        "network": "resnet18.tv_in1k",
        "labels": ["dog", "siren"],
        "groupings": {},
        "calibrations": [{"setting": 400, "temperature": 2.0, "strangest": strangest}],
        "shortest": 0.5,
    }
    arrays = {"graph": np.frombuffer(graph.SerializeToString(), np.uint8), "exemplars": np.eye(2)}
    return Archive("classifier", version, facts, arrays)


def naming(archive):
    return Classifier.from_archive(archive).classify(stapes.encode(simulated("hiss", 0), RATE, "mel"))


@pytest.mark.parametrize(("strangest", "unknown"), [(-1.59, False), (-1.61, True)])
def test_version_1_gives_the_answers_that_it_always_gave(strangest, unknown, tmp_path):
    archive = stored(1, [1.0, 5.0], strangest)
    Classifier.from_archive(archive).save(tmp_path / "again")
    for answer in (naming(archive), naming(Archive.load(tmp_path / "again"))):
        assert answer.top[0] == ("siren", pytest.approx(0.880797))
        assert answer.unknown is unknown


@pytest.mark.parametrize(("outlying", "unknown"), [(0.0, False), (9.0, True)])
def test_the_class_for_outliers_raises_the_flag_and_is_never_a_label(outlying, unknown):
    answer = naming(stored(2, [1.0, 5.0, outlying], 0.0, outlier_class=True))
    assert answer.top == (("siren", pytest.approx(0.880797)), ("dog", pytest.approx(0.119203, abs=1e-6)))
    assert answer.unknown is unknown


@pytest.mark.parametrize("said", [True, None, "no"])
def test_a_file_that_is_wrong_about_its_class_for_outliers_is_refused(said):
    archive = stored(2, [1.0, 5.0], 0.0)
    with pytest.raises(ModelError, match="damaged"):
        naming(replace(archive, facts={**archive.facts, "outlier_class": said}))
