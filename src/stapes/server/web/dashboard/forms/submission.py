"""What a form sends, and the hidden fields that say where it came from and what it showed."""

import json
import re
import secrets
from collections.abc import Mapping
from typing import Annotated, Self

import msgspec
from fastapi import Depends, Request
from markupsafe import Markup
from starlette.datastructures import FormData

from stapes.errors import SettingError
from stapes.server.web.dependencies import CSRF_FIELD

ID_FIELD, _PAGE_FIELD, _SHOWN_FIELD = "form_id", "form_page", "form_shown"
_OWN_FIELDS = (CSRF_FIELD, ID_FIELD, _PAGE_FIELD, _SHOWN_FIELD)
_Shown = str | bool | list[str]
_HIDDEN = Markup('<input type="hidden" name="{}" value="{}">')


class Submission(msgspec.Struct):
    page: str
    """The address of the page that holds the form."""
    action: str
    typed: dict[str, list[str]]
    """Without passwords and files. Of a form that says what it showed, only what was changed."""
    is_whole: bool = True
    """Whether a box that `typed` leaves out was unticked."""

    @classmethod
    def of(cls, action: str, form: FormData) -> Self:
        typed = {name: texts for name, texts in _changed(form).items() if "password" not in name}
        return cls(local(str(form.get(_PAGE_FIELD))), action, typed, _SHOWN_FIELD not in form)


def local(address: str) -> str:
    """Browsers read `//host` and `/\\host` as other sites, and drop tabs and line ends first."""
    return address if re.fullmatch(r"/(?![/\\])[!-~]*", address) else "/"


def address_of(request: Request) -> str:
    return f"{request.url.path}?{request.url.query}".removesuffix("?")


def submission_of(request: Request) -> Submission | None:
    return getattr(request.state, "submission", None)


def hidden_fields(request: Request, csrf: str) -> Markup:
    """What every form that posts must hold. The id is new each time that a page is made."""
    page = sent.page if (sent := submission_of(request)) else address_of(request)
    fields = {CSRF_FIELD: csrf, ID_FIELD: secrets.token_urlsafe(12), _PAGE_FIELD: page}
    return Markup().join(_HIDDEN.format(name, value) for name, value in fields.items())


def as_shown(values: Mapping[str, object]) -> Markup:
    """For a form that edits: each field's value as shown, a bool for a checkbox, and a list for several."""
    shown = {name: value if isinstance(value, bool | list) else str(value) for name, value in values.items()}
    return _HIDDEN.format(_SHOWN_FIELD, json.dumps(shown))


def _changed(form: FormData) -> dict[str, list[str]]:
    try:
        shown = msgspec.json.decode(str(form.get(_SHOWN_FIELD, "{}")), type=dict[str, _Shown])
    except msgspec.DecodeError:
        raise SettingError("the form is damaged: load its page again") from None
    typed: dict[str, list[str]] = {name: [] for name, value in shown.items() if not isinstance(value, str)}
    for name, value in form.multi_items():
        if isinstance(value, str) and name not in _OWN_FIELDS:
            typed.setdefault(name, []).append(value.replace("\r\n", "\n"))
    return {name: texts for name, texts in typed.items() if not _is_as_shown(texts, shown.get(name))}


def _is_as_shown(texts: list[str], shown: _Shown | None) -> bool:
    return set(texts) == set(shown) if isinstance(shown, list) else shown in (bool(texts), *texts[-1:])


async def _changes(request: Request) -> dict[str, str]:
    return {name: texts[-1] if texts else "" for name, texts in _changed(await request.form()).items()}


Changes = Annotated[dict[str, str], Depends(_changes)]
"""The fields that differ from `as_shown`. Saving only these keeps what others have set meanwhile."""
