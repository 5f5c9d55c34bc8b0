"""A Slack channel's incoming webhook."""

import re

from apprise import NotifyBase, NotifyFormat
from apprise.plugins.slack import NotifySlack

from stapes.server.notify.channels.apprise_service import AppriseService, Note, made, web_address
from stapes.server.notify.channels.base import Field, Message


class _Plugin(NotifySlack):
    title_maxlen = 1_000


class Slack(AppriseService):
    kind, title = "slack", "Slack"
    pattern = re.compile(
        r"https://hooks\.slack\.com(?::443)?/services/([A-Z0-9]+)/([A-Z0-9]+)/([A-Z0-9]+)/?$", re.IGNORECASE
    )
    fields = (Field("url", "Webhook URL", "From a Slack app's page Incoming Webhooks.", True),)

    def __init__(self, address: str) -> None:
        found = self.pattern.match(address)
        assert found
        self.name, self.address = f"Slack webhook {found[2]}", web_address(address)
        self._tokens = dict(zip(("token_a", "token_b", "token_c"), found.groups(), strict=True))

    def plugin(self, note: Note, message: Message) -> NotifyBase:
        return made(_Plugin, **self._tokens, include_image=False, include_footer=False)

    def written(self, note: Note) -> tuple[str, str, NotifyFormat | None]:
        """Slack has no escape for its markup, and reads none in a title. So users' text goes there."""
        *told, time = note.lines
        return " \N{MIDDLE DOT} ".join([note.title, *told]), f"{time}\n{note.link}".strip(), NotifyFormat.TEXT
