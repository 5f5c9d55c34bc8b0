"""Runs an exported graph by ONNX Runtime, with no PyTorch."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.errors import ModelError
from stapes.util.extras import require_extra

# ONNX names a tensor's outside file under this key. However a graph nests or encodes the tensor,
# the key's bytes stand in it as they are.
_OUTSIDE_FILE_KEY = b"location"
_FATAL_ONLY = 4


class Graph:
    def __init__(self, exported: NDArray[np.uint8], trusted: bool = False) -> None:
        """A `trusted` graph is the user's own choice of file, and not part of a model from elsewhere."""
        require_extra("neural", "running a neural network")
        import onnxruntime

        self._exported = exported
        data = exported.tobytes()
        if not trusted and _OUTSIDE_FILE_KEY in data:
            raise ModelError("the network refers to an outside file, which a Stapes model never does")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = _threads()
        options.enable_cpu_mem_arena = False  # An arena would keep the longest clip's memory for good.
        options.add_session_config_entry("session.load_model_format", "ONNX")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(
                data, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
            self._inputs = [given.name for given in self._session.get_inputs()]
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise ModelError(f"the network is damaged: {error}") from error

    def __call__(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        """Every output, in order. Floats of any width go in as float32."""
        arrays = [np.asarray(x, np.float32 if x.dtype.kind == "f" else None, order="C") for x in inputs]
        try:
            outputs: list[NDArray[Any]] = self._session.run(
                None, dict(zip(self._inputs, arrays, strict=True))
            )
        except Exception as error:
            raise ModelError(f"the network cannot run on this input: {error}") from error
        return outputs

    def __reduce__(self) -> tuple[type["Graph"], tuple[NDArray[np.uint8]]]:
        """A session cannot travel to a worker process, but its graph can."""
        return Graph, (self._exported,)


def _threads() -> int:
    """ONNX Runtime does not read OMP_NUM_THREADS itself. Zero means one thread a core."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(outermost) if outermost.isdecimal() else 0
