"""A trained module as an ONNX graph, which an `Archive` can hold and `runtime.Graph` can run."""

import io
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_OPSET = 17
_lock = threading.Lock()  # The exporter keeps global state.


def export(
    module: torch.nn.Module, *examples: NDArray[Any] | torch.Tensor, dynamic: Sequence[int] = (0,)
) -> NDArray[np.uint8]:
    """Trace `module(*examples)` in evaluation mode. The `dynamic` axes of the inputs may take any size."""
    inputs = tuple(torch.as_tensor(example) for example in examples)
    axes: Mapping[str, Mapping[int, str]] = {
        f"input{index}": {axis: f"input{index}_axis{axis}" for axis in dynamic if axis < tensor.ndim}
        for index, tensor in enumerate(inputs)
    }
    buffer: Any = io.BytesIO()
    with _lock, warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The tracing exporter takes a fraction of a second where the newer one takes many, and it
        # writes no stack traces, with the trainer's paths, into the graph.
        torch.onnx.export(
            module.eval(),
            inputs,
            buffer,
            input_names=list(axes),
            dynamic_axes=axes,
            opset_version=_OPSET,
            dynamo=False,
        )
    return np.frombuffer(buffer.getvalue(), np.uint8)
