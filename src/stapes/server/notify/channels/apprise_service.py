"""What the services that Apprise speaks to share.

Each builds its plugin from the few parts of an address that it knows. No address reaches Apprise's own
parser, whose options can name local files.
"""

import logging
import re
from abc import abstractmethod
from typing import Any, NamedTuple

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType

from stapes.server.fleet.events import headline_of
from stapes.server.notify.channels.base import TIMEOUT_SECONDS, Message, Service, failure
from stapes.server.text import inert, printable
from stapes.util.urls import Address

# Their records hold addresses with tokens.
for _library in ("apprise", "urllib3"):
    logging.getLogger(_library).propagate = False
    logging.getLogger(_library).addHandler(logging.NullHandler())
logging.getLogger("apprise").setLevel(logging.DEBUG)  # Only there does it say why a mail failed.

_ASSET = AppriseAsset(app_id="Stapes", app_desc="Stapes", async_mode=False, http_redirects=False)
_LONGEST_DETAIL = 600  # With a name, a link and escapes, this fits every service's limit.
_TYPES = {"danger": NotifyType.FAILURE, "warning": NotifyType.WARNING}
_CALLS = ("alarm", "server_trouble")


class Note(NamedTuple):
    """A message for people. Its title and lines may hold users' text."""

    title: str
    lines: list[str]
    link: str
    urgency: NotifyType

    @classmethod
    def of(cls, message: Message) -> "Note":
        title = f"{message['sensor'] or 'Stapes'}: {headline_of(message)}"
        detail = message["detail"][:_LONGEST_DETAIL]
        lines = [detail[:1].upper() + detail[1:]] if detail else []
        if group := message.get("group"):
            lines.append(f"Group: {group}")
        lines.append(f"Time: {message['time'][:16].replace('T', ' ')} UTC")
        urgency = NotifyType.INFO
        if message["event"] in _CALLS:
            urgency = _TYPES.get(message.get("severity", ""), NotifyType.WARNING)
        lines = [inert(printable(line, _LONGEST_DETAIL)) for line in lines]
        return cls(inert(printable(title)), lines, message.get("url", ""), urgency)

    @property
    def body(self) -> str:
        return "\n".join([*self.lines, self.link]).strip()


class AppriseService(Service):
    def send(self, message: Message) -> None:
        note = Note.of(message)
        title, body, body_format = self.written(note)
        sender = Apprise(self.plugin(note, message), asset=_ASSET)
        with sender.notify(body, title, note.urgency, body_format, log_level=logging.DEBUG) as result:
            if not result:
                raise self.failure([entry.message for entry in result.logs()])

    @abstractmethod
    def plugin(self, note: Note, message: Message) -> NotifyBase: ...

    def written(self, note: Note) -> tuple[str, str, NotifyFormat | None]:
        """The title, the body, and the format that Apprise is to convert them from."""
        return note.title, note.body, NotifyFormat.TEXT

    def failure(self, log: list[str]) -> OSError:
        """Apprise tells why only in its log, which is not fit to be shown."""
        for line in log:
            if line.startswith("Failed to send") and (status := re.search(r"error=(\d{3})\d*\.$", line)):
                return failure(int(status[1]))
        if any("CERTIFICATE_VERIFY_FAILED" in line for line in log):
            return ConnectionError("its certificate is not trusted")
        return ConnectionError("it cannot be reached")


def made(plugin: type[NotifyBase], **arguments: Any) -> NotifyBase:
    try:
        return plugin(asset=_ASSET, cto=TIMEOUT_SECONDS, rto=TIMEOUT_SECONDS, **arguments)
    except TypeError:  # Its text would repeat the secret.
        raise ConnectionError(f"{plugin.service_name} takes no such address: copy it again, whole") from None


def web_address(address: str) -> str:
    """As `Webhook` spells it, which is what the queue knows it by."""
    return Address.parse(address, "a webhook's address", ("https",)).with_secrets
