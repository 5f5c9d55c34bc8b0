"""What every channel is."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

Message = dict[str, Any]
"""The JSON that a webhook gets."""

MESSAGE_AT_FAULT = (400, 413, 415, 422)
TIMEOUT_SECONDS = 10


class UnwantedError(OSError):
    """The receiver refuses this message as such, so the next one need not wait for it."""


class Channel(ABC):
    kind: ClassVar[str]
    name: str
    """Fit for a log."""
    address: str

    def prepare(self) -> bool:
        """Whether to try sending now."""
        return True

    @abstractmethod
    def send(self, message: Message) -> None:
        """Returns when the receiver has the message, or raises an `OSError` that holds no secret."""


class Field(NamedTuple):
    name: str
    label: str
    hint: str = ""
    is_secret: bool = False
    is_needed: bool = True
    choices: tuple[tuple[str, str], ...] = ()

    @property
    def input_name(self) -> str:
        """The dashboard never sends back a field that is named as a password."""
        return f"{self.name}_password" if self.is_secret and self.name != "password" else self.name


class Service(Channel):
    """A channel that one address describes, and that a form can set up."""

    title: ClassVar[str]
    pattern: ClassVar[re.Pattern[str]]
    """How its addresses begin."""
    fields: ClassVar[tuple[Field, ...]]

    @abstractmethod
    def __init__(self, address: str) -> None: ...

    @classmethod
    def split(cls, form: Mapping[str, str]) -> list[Mapping[str, str]]:
        """A form for each receiver that this one names."""
        return [form]

    @classmethod
    def address_from(cls, form: Mapping[str, str]) -> str:
        return form["url"]


def failure(status: int) -> OSError:
    hint = ""
    if status in (401, 403, 404, 410):
        hint = ": its address or token is wrong, or has been revoked"
    kind = UnwantedError if status in MESSAGE_AT_FAULT else ConnectionError
    return kind(f"it answered with status {status}{hint}")
