"""A Microsoft Teams channel, through the webhook of a workflow."""

import re
from typing import Any

from apprise import NotifyBase
from apprise.plugins.workflows import NotifyWorkflows

from stapes.errors import SettingError
from stapes.server.notify.channels.apprise_service import AppriseService, Note, made, web_address
from stapes.server.notify.channels.base import Field, Message

_PARTS = ("host", "port", "workflow", "signature", "power_automate", "routing_id", "version")


class _Plugin(NotifyWorkflows):
    body_maxlen = 4_000

    def __init__(self, note: Note, message: Message, **arguments: Any) -> None:
        super().__init__(**arguments)  # type: ignore[no-untyped-call]
        self._note, self._message = note, message

    def gen_payload(self, *_: Any, **__: Any) -> dict[str, Any]:
        """Apprise's card, with text runs, in which Teams reads neither Markdown nor mentions.

        The event's own fields go along, for a flow that reads them.
        """
        note, payload = self._note, super().gen_payload("")  # type: ignore[no-untyped-call]
        runs = [{"text": note.title, "weight": "Bolder"}, *({"text": line} for line in note.lines)]
        card = payload["attachments"][0]["content"]
        card["body"] = [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", **run}]} for run in runs]
        if note.link:
            card["actions"] = [{"type": "Action.OpenUrl", "title": "Open in Stapes", "url": note.link}]
        return {**self._message, **payload}


class Teams(AppriseService):
    kind, title = "teams", "Teams"
    pattern = re.compile(
        r"https://[\w.-]+\.(?:logic\.azure|powerplatform)\.com(?::\d+)?"
        r"(?:/powerautomate/automations/direct(?:/cu/\d+)?)?/workflows/([\w-]+)/triggers/manual/paths/invoke/?\?",
        re.IGNORECASE | re.ASCII,
    )
    fields = (Field("url", "Workflow URL", "From the channel's workflow that takes webhook requests.", True),)

    def __init__(self, address: str) -> None:
        parts = NotifyWorkflows.parse_native_url(address) or {}
        if not parts.get("signature"):
            raise SettingError("a Teams workflow's address ends with sig=...: copy it again, whole")
        self.name, self.address = f"Teams workflow {parts['workflow'][:8]}", web_address(address)
        self._parts = {name: parts[name] for name in _PARTS if name in parts}

    def plugin(self, note: Note, message: Message) -> NotifyBase:
        return made(_Plugin, **self._parts, note=note, message=message, include_image=False)
