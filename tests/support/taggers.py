"""A stand-in tagger: a tiny ONNX graph that names a sound by its pitch, and the sounds that it knows."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

RATE = 16_000
# Not in AudioSet's order, and far from all of it.
PITCHES = {
    ("/m/0bt9lr", "Dog"): 500,
    ("/m/09x0r", "Speech"): 1000,
    ("/m/07r04", "Truck"): 2000,
    ("/m/07jdr", "Train"): 3000,
    ("/m/04rlf", "Music"): 4000,
}
HERTZ = {label: hertz for (_, label), hertz in PITCHES.items()}


def tone(label, seconds=2.0, rate=RATE, amplitude=0.1, seed=0):
    """What the stand-in hears as `label`, over faint noise."""
    time = np.arange(round(seconds * rate)) / rate
    noise = np.random.default_rng(seed).normal(0, 0.03, len(time))
    return (amplitude * (np.sin(2 * np.pi * HERTZ[label] * time) + noise)).astype(np.float32)


def tagger_graph(pitches=None, last="Sigmoid"):
    """Each class's logit rises with the mean power at its pitch, so a long clip dilutes a short sound."""
    pitches = np.array(list(HERTZ.values()) if pitches is None else pitches)
    phases = 2 * np.pi * pitches[:, None] * np.arange(160) / RATE
    constants = {
        "axis": np.array([1]),
        "waves": (np.concatenate([np.cos(phases), np.sin(phases)])[:, None] / 80).astype(np.float32),
        "pairs": np.tile(np.eye(len(pitches), dtype=np.float32), (2, 1)),
        "gain": np.float32(60),
        "bias": np.float32(-7),
    }
    nodes = [
        helper.make_node("Unsqueeze", ["waveform", "axis"], ["mono"]),
        helper.make_node("Conv", ["mono", "waves"], ["parts"], strides=[160]),
        helper.make_node("Mul", ["parts", "parts"], ["squares"]),
        helper.make_node("ReduceMean", ["squares"], ["means"], axes=[2], keepdims=0),
        helper.make_node("MatMul", ["means", "pairs"], ["power"]),
        helper.make_node("Mul", ["power", "gain"], ["scaled"]),
        helper.make_node("Add", ["scaled", "bias"], ["logits"]),
        helper.make_node(last, ["logits"], ["probabilities"]),
    ]
    graph = helper.make_graph(
        nodes,
        "pitches",
        [helper.make_tensor_value_info("waveform", TensorProto.FLOAT, ["clips", "samples"])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["clips", len(pitches)])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return model.SerializeToString()


def write_tagger(folder, pitches=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(tagger_graph(pitches))
    rows = (f"{index},{mid},{label}\n" for index, (mid, label) in enumerate(PITCHES))
    (folder / "labels.csv").write_text("index,mid,display_name\n" + "".join(rows))
    return folder
