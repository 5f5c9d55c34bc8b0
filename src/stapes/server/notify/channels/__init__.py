"""Where events go: a module for each service, and the table of those that an address can name."""

from stapes.errors import SettingError
from stapes.server.notify.channels.base import Service
from stapes.server.notify.channels.discord import Discord
from stapes.server.notify.channels.mail import Mail
from stapes.server.notify.channels.ntfy import Ntfy
from stapes.server.notify.channels.slack import Slack
from stapes.server.notify.channels.teams import Teams
from stapes.server.notify.channels.telegram import Telegram
from stapes.server.notify.channels.webhook import Webhook

MAX_ADDRESS = 2_000
# The first that knows an address gets it. Apprise's other services stay out: some run programs or read files.
SERVICES: dict[str, type[Service]] = {
    each.kind: each for each in (Mail, Teams, Slack, Discord, Telegram, Ntfy, Webhook)
}


def open_channel(address: str) -> Service:
    address = address.strip()
    if len(address) > MAX_ADDRESS or not address.isprintable():
        raise SettingError(f"an address for notifications is one line of up to {MAX_ADDRESS:,} characters")
    for service in SERVICES.values():
        if service.pattern.match(address):
            return service(address)
    raise SettingError(
        "an address for notifications begins with https://, http://, mailtos://, mailto://, tgram://, "
        "ntfys:// or ntfy://, and names a host"
    )
