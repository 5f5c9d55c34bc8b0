"""A real mail server on this machine."""

from email import message_from_bytes, policy

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from support.brokers import HOST, free_port


class MailServer:
    """With a `login`, it takes mail from that user and password alone. It has no mailbox `nobody`."""

    def __init__(self, login=None, tls=None):
        self.messages, self.receivers, self.port = [], [], free_port()
        self.place = f"{HOST}:{self.port}"

        def check(_server, _session, _envelope, _mechanism, given):
            return AuthResult(success=(given.login.decode(), given.password.decode()) == login, handled=False)

        guard = {"authenticator": check, "auth_required": True, "require_starttls": True} if login else {}
        self._controller = Controller(self, HOST, self.port, ready_timeout=60, tls_context=tls, **guard)

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address.startswith("nobody@"):
            return "550 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        self.receivers += envelope.rcpt_tos
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def form(self, to="ada@example.org", **more):
        return {"to": to, "from": "stapes@example.org", "server": self.place, "mode": "insecure", **more}

    @property
    def subjects(self):
        return [str(message["Subject"]) for message in self.messages]

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()
