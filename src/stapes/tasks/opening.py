"""What opening any task's model file shares."""

from collections.abc import Iterator
from contextlib import contextmanager

from stapes.archive import Archive
from stapes.codecs.base import Codec
from stapes.codecs.registry import make_codec
from stapes.errors import ModelError, SettingError


@contextmanager
def opening_model() -> Iterator[None]:
    """Whatever a missing or misshapen part raises inside the block becomes a `ModelError`."""
    try:
        yield
    except ModelError:
        raise
    except SettingError as error:
        raise ModelError(f"the model needs what is not installed: {error}") from error
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"the model file is damaged ({error!r})") from error


def stored_codec(model: Archive) -> Codec:
    """The codec that a model names, with the weights that it embeds."""
    weights = Archive.from_bytes(model.arrays["weights"].tobytes()) if "weights" in model.arrays else None
    return make_codec(model.facts["codec"], weights)
