"""What opening any task's model file shares."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from stapes.archive import Archive
from stapes.codecs.base import Codec
from stapes.codecs.registry import make_codec
from stapes.errors import ModelError, SettingError

_LARGEST = sys.float_info.max


@contextmanager
def opening_model() -> Iterator[None]:
    """Whatever a missing or misshapen part raises inside the block becomes a `ModelError`."""
    try:
        yield
    except ModelError:
        raise
    except SettingError as error:
        raise ModelError(f"the model is damaged, or needs what is not installed: {error}") from error
    except (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ModelError(f"the model file is damaged ({error!r})") from error


def damaged(cause: str) -> ModelError:
    return ModelError(f"the model file is damaged: {cause}")


def stored_number(
    facts: Mapping[str, Any], name: str, lowest: float = -_LARGEST, highest: float = _LARGEST
) -> float:
    """A fact that must be a finite number in this range."""
    value = facts[name]
    if isinstance(value, bool) or not isinstance(value, int | float) or not lowest <= value <= highest:
        span = "" if highest == _LARGEST else f" from {lowest:g} to {highest:g}"
        raise damaged(f"its {name} is {value!r:.40}, where a number{span} belongs")
    return float(value)


def stored_count(facts: Mapping[str, Any], name: str, highest: int) -> int:
    """A fact that must be a whole number from 0 to `highest`."""
    value = stored_number(facts, name, 0, highest)
    if not value.is_integer():
        raise damaged(f"its {name} is {value}, where a whole number belongs")
    return int(value)


def stored_text(value: object, name: str) -> str:
    if not isinstance(value, str) or not value:
        raise damaged(f"its {name} is {value!r:.40}, where text belongs")
    return value


def stored_codec(model: Archive) -> Codec:
    """The codec that a model names, with the weights that it embeds."""
    weights = Archive.from_bytes(model.arrays["weights"].tobytes()) if "weights" in model.arrays else None
    return make_codec(stored_text(model.facts["codec"], "codec"), weights)
