"""A topic of an ntfy server, whose app rings a phone."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from apprise import NotifyBase, NotifyType
from apprise.plugins.ntfy import NotifyNtfy

from stapes.errors import SettingError
from stapes.server.notify.channels.apprise_service import AppriseService, Note, made
from stapes.server.notify.channels.base import Field, Message
from stapes.util.urls import Address

_PRIORITIES = {NotifyType.FAILURE: "max", NotifyType.WARNING: "high"}


class Ntfy(AppriseService):
    kind, title = "ntfy", "ntfy"
    pattern = re.compile("ntfys?://", re.IGNORECASE)
    fields = (
        Field("url", "Topic's address", "Such as https://ntfy.sh/a-name-that-nobody-guesses.", True),
        Field("token", "Access token", "If the topic needs one.", is_secret=True, is_needed=False),
    )

    def __init__(self, address: str) -> None:
        web = re.sub("^ntfy", "http", address, flags=re.IGNORECASE)
        parts = self._parts = Address.parse(web, "a topic's address", ("https", "http"))
        if not re.fullmatch(r"/[\w-]{1,64}/?", parts.path):
            raise SettingError("a topic's address is a server and one topic of letters, digits, - and _")
        self.name, self.address = f"ntfy at {parts.host}", "ntfy" + parts.with_secrets.removeprefix("http")

    @classmethod
    def address_from(cls, form: Mapping[str, str]) -> str:
        parts = Address.parse(form["url"], "a topic's address", ("https", "http"))
        address = "ntfy" + parts.with_secrets.removeprefix("http")
        return address.replace("://", f"://{quote(form['token'], safe='')}@") if form["token"] else address

    def plugin(self, note: Note, message: Message) -> NotifyBase:
        parts = self._parts
        login = {"user": quote(parts.user), "password": quote(parts.password)}  # Apprise unquotes them.
        if parts.user and not parts.password:
            login = {"auth": "token", "token": parts.user}
        return made(
            NotifyNtfy,
            **login,
            mode="private",
            secure=parts.is_encrypted,
            host=f"[{parts.host}]" if ":" in parts.host else parts.host,
            port=parts.port,
            targets=[parts.path.strip("/")],
            click=note.link or None,
            priority=_PRIORITIES.get(note.urgency),
            include_image=False,
        )
