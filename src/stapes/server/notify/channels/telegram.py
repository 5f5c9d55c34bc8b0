"""A Telegram chat, through a bot."""

import re
from collections.abc import Mapping

from apprise import NotifyBase
from apprise.plugins.telegram import NotifyTelegram

from stapes.errors import SettingError
from stapes.server.notify.channels.apprise_service import AppriseService, Note, made
from stapes.server.notify.channels.base import Field, Message, UnwantedError

_ADDRESS = re.compile(r"tgram://(?:bot)?(\d+:[\w-]+)/(-?\d+(?::\d+)?|@[a-z]\w+)/?", re.IGNORECASE | re.ASCII)


class Telegram(AppriseService):
    kind, title = "telegram", "Telegram"
    pattern = re.compile("tgram://", re.IGNORECASE)
    fields = (
        Field("token", "Bot token", "From BotFather.", is_secret=True),
        Field("chat", "Chat", "Its id, such as -1001234567890, or a channel's @name. The bot must be in it."),
    )

    def __init__(self, address: str) -> None:
        if not (found := _ADDRESS.fullmatch(address)):
            raise SettingError(
                "Telegram needs a bot's token, such as 123456:ABC-def, and a chat's id or @name: "
                "tgram://TOKEN/CHAT"
            )
        self._token, self._chat = found.groups()
        self.name, self.address = f"Telegram chat {self._chat}", f"tgram://{self._token}/{self._chat}"

    @classmethod
    def address_from(cls, form: Mapping[str, str]) -> str:
        return f"tgram://{form['token']}/{form['chat']}"

    def plugin(self, note: Note, message: Message) -> NotifyBase:
        return made(NotifyTelegram, bot_token=self._token, targets=[self._chat], detect_owner=False)

    def failure(self, log: list[str]) -> OSError:
        if any("chat not found" in line for line in log):
            return UnwantedError("Telegram knows no such chat: check its id, and add the bot to it")
        return super().failure(log)
