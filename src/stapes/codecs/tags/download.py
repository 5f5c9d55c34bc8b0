"""Finds a tagger's files: in a folder, or on the Hugging Face hub, from which they are fetched once."""

import hashlib
import re
from pathlib import Path

from stapes.errors import ModelError, SettingError

DEFAULT_TAGGER = "mispeech/ced-tiny"
MODEL_FILE = "model.onnx"
LABELS_FILE = "labels.csv"

# A commit of the default, and the SHA-256 of its model file there. It gives all 527 classes in order.
_REVISION = "ace276d29dd0bb3f3517b0fa8cf300738c409019"
_SHA256 = "3890f227660be71886ff48633d11a731993e0206db8a486781412c28a0873435"


def tagger_files(name: str) -> tuple[Path, Path | None]:
    """The model file, and the list of its classes if it has one. On the hub, `name` is OWNER/MODEL[@REV]."""
    path = Path(name).expanduser()
    if path.is_dir() or path.is_file():
        model = path / MODEL_FILE if path.is_dir() else path
        labels = model.with_name(LABELS_FILE)
        return model, labels if labels.exists() else None
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@.+)?", name, re.ASCII):
        raise SettingError(
            f"the tagger {name!r} is neither a folder nor a name on the hub, such as {DEFAULT_TAGGER}"
        )
    try:
        return (_default(), None) if name == DEFAULT_TAGGER else _from_hub(name)
    except Exception as error:  # The hub's client and its HTTP library each have errors of their own.
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"the tagger {name} is no folder, and cannot be fetched from the Hugging Face hub ({cause}). "
            f"Offline, give --tagger or STAPES_TAGGER a folder that holds its {MODEL_FILE}"
        ) from error


def default_is_fetched() -> bool:
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(DEFAULT_TAGGER, MODEL_FILE, revision=_REVISION), str)


def _default() -> Path:
    """The cache answers for a commit with no network. A damaged copy is fetched again."""
    from huggingface_hub import hf_hub_download

    for again in (False, True):
        path = Path(hf_hub_download(DEFAULT_TAGGER, MODEL_FILE, revision=_REVISION, force_download=again))
        if hashlib.sha256(path.read_bytes()).hexdigest() == _SHA256:
            return path
    raise ModelError(f"its {MODEL_FILE} has another SHA-256 than the pinned one")


def _from_hub(name: str) -> tuple[Path, Path | None]:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    repository, _, revision = name.partition("@")
    model = Path(hf_hub_download(repository, MODEL_FILE, revision=revision or None))
    try:
        return model, Path(hf_hub_download(repository, LABELS_FILE, revision=model.parent.name))
    except EntryNotFoundError:
        return model, None
