"""E-mail to one receiver. Each has a queue of its own, so a dead mailbox holds up nobody else."""

import re
from collections.abc import Mapping
from dataclasses import replace
from email.utils import getaddresses
from urllib.parse import parse_qsl, quote, urlencode

from apprise import NotifyBase, NotifyFormat
from apprise.plugins.email import NotifyEmail

from stapes.errors import SettingError
from stapes.server.notify.channels.apprise_service import AppriseService, Note, made
from stapes.server.notify.channels.base import Field, Message, UnwantedError
from stapes.server.text import printable
from stapes.util.urls import Address

_PORTS = {"starttls": 587, "ssl": 465, "insecure": 25}
_MAILBOX = re.compile(r"[\w.+'=-]+@[\w-]+(\.[\w-]+)+", re.ASCII)
_MODES = (("starttls", "STARTTLS (port 587)"), ("ssl", "TLS (port 465)"), ("insecure", "None (port 25)"))
_CAUSE = "Socket Exception: "
_HINTS = {
    "STARTTLS extension not supported": "the mail server offers no STARTTLS: choose another encryption",
    "WRONG_VERSION_NUMBER": "the mail server speaks no TLS on this port: choose STARTTLS",
    "CERTIFICATE_VERIFY_FAILED": "the mail server's certificate is not trusted",
    "(535,": "the mail server refuses the user or the password",
}


class Mail(AppriseService):
    kind, title = "email", "E-mail"
    pattern = re.compile("mailtos?://", re.IGNORECASE)
    fields = (
        Field("to", "To", "One address, or several with commas."),
        Field("from", "From", "An address that the mail server lets you send from."),
        Field("server", "Mail server", "Such as smtp.example.org. Add :PORT for another port."),
        Field("mode", "Encryption", choices=_MODES),
        Field("user", "User", "If the mail server asks for one.", is_needed=False),
        Field("password", "Password", is_secret=True, is_needed=False),
    )

    def __init__(self, address: str) -> None:
        scheme, rest = address.split("://", 1)
        place, _, options = rest.rpartition("?") if "?" in rest else (rest, "", "")
        parts = Address.parse(f"http://{place}", "a mail server's address", ("http",))
        query = dict(parse_qsl(options.replace("+", "%2B")))
        self._mode = query.pop("mode", "starttls" if scheme.lower() == "mailtos" else "insecure")
        self._to, self._from = query.pop("to", ""), query.pop("from", parts.user)
        if query or self._mode not in _PORTS:
            raise SettingError("an e-mail address takes only to=, from= and mode=starttls, ssl or insecure")
        for role, mailbox in (("to", self._to), ("from", self._from)):
            if not _MAILBOX.fullmatch(mailbox):
                raise SettingError(f"give one address to send {role}, such as ada@example.org")
        if bool(parts.user) != bool(parts.password):
            raise SettingError("give the mail server's user and password together, or neither")
        self._server = (
            replace(parts, port=_PORTS[self._mode]) if parts.port == 80 else parts
        )  # None is given.
        self.name, self.address = self._to, address

    @classmethod
    def split(cls, form: Mapping[str, str]) -> list[Mapping[str, str]]:
        named = getaddresses([form["to"].replace(";", ",").strip(", ")])
        return [{**form, "to": mailbox} for mailbox in dict.fromkeys(mailbox for _, mailbox in named)]

    @classmethod
    def address_from(cls, form: Mapping[str, str]) -> str:
        if not re.fullmatch(r"[\w.:\[\]-]+", form["server"]):
            raise SettingError("give the mail server's name alone, such as smtp.example.org:587")
        login = f"{quote(form['user'], safe='')}:{quote(form['password'], safe='')}@".removeprefix(":@")
        query = urlencode({name: form[name] for name in ("to", "from", "mode")}, quote_via=quote)
        return f"mailtos://{login}{form['server']}?{query}"

    def plugin(self, note: Note, message: Message) -> NotifyBase:
        server = self._server
        return made(
            NotifyEmail,
            smtp_host=server.host,
            port=server.port,
            secure_mode=self._mode,
            user=quote(server.user),  # Apprise unquotes these two.
            password=quote(server.password),
            from_addr=f"Stapes <{self._from}>",
            targets=[self._to],
            format=NotifyFormat.TEXT,
            headers={"Auto-Submitted": "auto-generated"},
        )

    def failure(self, log: list[str]) -> OSError:
        cause = next((line.removeprefix(_CAUSE) for line in log if line.startswith(_CAUSE)), "no answer")
        if hint := next((hint for sign, hint in _HINTS.items() if sign in cause), None):
            return ConnectionError(hint)
        if self._server.password:
            cause = cause.replace(self._server.password, "...")
        if answer := re.search(r"\((\d{3}), b['\"](.*?)['\"][,)]", cause):
            kind = UnwantedError if answer[1] in ("552", "554") else ConnectionError
            return kind(f"the mail server answered {answer[1]} {printable(answer[2], 150)}")
        return ConnectionError(f"the mail server cannot be reached: {printable(cause, 150)}")
