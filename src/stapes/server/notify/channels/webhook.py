"""A program that takes each event as JSON."""

import base64
import json
import re
import urllib.request
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError

from stapes.server.notify.channels.base import TIMEOUT_SECONDS, Field, Message, Service, failure
from stapes.util.urls import Address


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Webhook(Service):
    kind, title = "webhook", "Webhook"
    pattern = re.compile("https?://", re.IGNORECASE)
    fields = (Field("url", "Address", "It gets each event as JSON. Mattermost shows its text.", True),)

    def __init__(self, address: str) -> None:
        parts = Address.parse(address, "a webhook's address", ("http", "https"))
        self.name, self.address, self._url = str(parts), parts.with_secrets, parts.site + parts.path
        self._headers = {"Content-Type": "application/json", "User-Agent": "stapes"}
        if parts.user:
            login = f"{parts.user}:{parts.password}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        self._opener = urllib.request.build_opener(_NoRedirects)

    def send(self, message: Message) -> None:
        request = urllib.request.Request(self._url, json.dumps(message).encode(), self._headers)
        try:
            self._opener.open(request, timeout=TIMEOUT_SECONDS).close()
        except HTTPError as error:
            error.close()
            raise failure(error.code) from None
        except HTTPException as error:
            raise ConnectionError(f"it does not speak HTTP ({type(error).__name__})") from None
