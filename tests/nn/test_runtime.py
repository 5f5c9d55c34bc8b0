import copy

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from stapes.errors import ModelError
from stapes.nn.export import export
from stapes.nn.runtime import Graph

EXAMPLE = np.zeros((1, 1, 8, 8), np.float32)


@pytest.fixture(scope="module")
def module():
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout())


def test_a_graph_gives_the_modules_answer_at_other_sizes_and_quietly(module, capfd):
    graph = Graph(export(module, EXAMPLE, dynamic=(0, 3)))
    given = np.random.default_rng(0).normal(size=(3, 1, 8, 21))
    expected = module(torch.tensor(given).float()).detach()
    np.testing.assert_allclose(graph(given)[0], expected, atol=1e-5)
    np.testing.assert_allclose(copy.deepcopy(graph)(given)[0], expected, atol=1e-5)
    assert capfd.readouterr() == ("", "")


def test_an_input_of_the_wrong_shape_is_a_model_error(module):
    with pytest.raises(ModelError, match="cannot run"):
        Graph(export(module, EXAMPLE))(np.zeros((1, 1, 8, 9)))


@pytest.mark.parametrize("length", [0, 1, 100])
def test_a_damaged_graph_is_a_model_error(module, length, capfd):
    with pytest.raises(ModelError, match="damaged"):
        Graph(export(module, EXAMPLE)[:length])
    assert capfd.readouterr() == ("", "")


def test_a_graph_cannot_read_an_outside_file(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.load_from_string(export(module, EXAMPLE).tobytes())
    onnx.save(model, "graph.onnx", save_as_external_data=True, location="beside", size_threshold=0)
    with pytest.raises(ModelError, match="outside file"):
        Graph(np.fromfile("graph.onnx", np.uint8))
