"""Asking the application itself, and holding its whole answer."""

import anyio
import msgspec
from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope


class Answer(msgspec.Struct):
    status: int = 500
    headers: list[tuple[bytes, bytes]] = []
    body: bytearray = bytearray()

    @property
    def is_page(self) -> bool:
        media_type = Headers(raw=self.headers).get("content-type", "")
        return self.status == 200 and media_type.startswith("text/html")

    def response(self) -> Response:
        response = Response(bytes(self.body), self.status)
        response.raw_headers = list(self.headers)
        return response


def giving(body: bytes) -> Receive:
    """It never tells of a disconnection, since a second click may be waiting for the answer."""
    messages = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        if not messages:
            await anyio.sleep_forever()
        return messages.pop()

    return receive


async def ask(app: ASGIApp, scope: Scope, body: bytes = b"") -> Answer:
    answer = Answer()

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            answer.status, answer.headers = message["status"], list(message["headers"])
        answer.body += message.get("body", b"")

    await app(scope, giving(body), send)
    return answer
