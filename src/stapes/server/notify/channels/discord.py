"""A Discord channel's webhook."""

import re
from urllib.parse import parse_qs, urlsplit

from apprise import NotifyBase, NotifyFormat
from apprise.plugins.discord import NotifyDiscord

from stapes.server.notify.channels.apprise_service import AppriseService, Note, made, web_address
from stapes.server.notify.channels.base import Field, Message

_NO_PREVIEWS = 4
_MARKUP = re.compile(r"[\\*_~`|<>\[\]:#]|^[-+]|(?<=^\d)\.")


class Discord(AppriseService):
    kind, title = "discord", "Discord"
    pattern = re.compile(
        r"https://(?:\w+\.)?discord(?:app)?\.com(?::443)?/api/(?:v\d+/)?webhooks/(\d+)/([\w-]+)/?(?:\?.*)?$",
        re.IGNORECASE | re.ASCII,
    )
    fields = (Field("url", "Webhook URL", "In the channel's settings, under Integrations.", True),)

    def __init__(self, address: str) -> None:
        found = self.pattern.match(address)
        assert found
        self.name, self.address = f"Discord webhook {found[1]}", web_address(address)
        thread = parse_qs(urlsplit(address).query).get("thread_id", [None])[0]
        self._hook = {"webhook_id": found[1], "webhook_token": found[2], "thread": thread}

    def plugin(self, note: Note, message: Message) -> NotifyBase:
        return made(NotifyDiscord, **self._hook, avatar=False, flags=_NO_PREVIEWS)

    def written(self, note: Note) -> tuple[str, str, NotifyFormat | None]:
        """Discord reads all content as Markdown."""
        title, *lines = (_MARKUP.sub(r"\\\g<0>", line) for line in (note.title, *note.lines))
        return "", "\n".join([f"**{title}**", *lines, note.link]).strip(), None
