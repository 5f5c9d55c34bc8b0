"""Names the extra to install when a feature needs libraries that are absent."""

import sys
from importlib.util import find_spec

from stapes.errors import MissingDependencyError

_MODULES = {
    "neural": ("onnxruntime", "brotli", "huggingface_hub", "zstandard"),
    "server": ("fastapi", "sqlalchemy", "alembic", "uvicorn", "jinja2", "prometheus_client", "brotli"),
    "train": ("torch", "timm", "onnx", "onnxruntime"),
    "lab": ("sklearn", "joblib", "jinja2", "pesq"),
}


def require_extra(extra: str, purpose: str) -> None:
    """Call this before importing an extra's libraries."""
    missing = [module for module in _MODULES[extra] if not find_spec(module)]
    if "onnxruntime" in missing and sys.version_info >= (3, 15):
        raise MissingDependencyError(
            f"{purpose} needs ONNX Runtime, which the [{extra}] extra leaves out from Python 3.15 on: "
            "run pip install onnxruntime or, if that finds no release, use Python 3.14"
        )
    if missing:
        raise MissingDependencyError(
            f"{purpose} needs the [{extra}] extra: run pip install '.[{extra}]' in the Stapes checkout"
        )
