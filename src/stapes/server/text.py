"""Names that people give, outside text, and times as text."""

import re
import unicodedata
from datetime import UTC, datetime

from stapes.errors import SettingError

MAX_NAME = 80
_SIGNS = re.compile(r"@(?=\S)|=(?=\?)|\](?=\()")


def tidy(name: str) -> str:
    """One spelling for what looks the same."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def checked_name(name: str) -> str:
    name = tidy(name)
    require_printable(name, "a name")
    if not 0 < len(name) <= MAX_NAME:
        raise SettingError(f"a name has 1 to {MAX_NAME} printable characters")
    return name


def require_printable(text: str, what: str) -> None:
    if hidden := next((letter for letter in text if not letter.isprintable()), None):
        code = f"U+{ord(hidden):04X}"
        raise SettingError(f"{what} holds {code}, which is invisible: use only printable characters")


def printable(text: object, longest: int = 500) -> str:
    """Outside text, fit for a log or a database."""
    return "".join(letter if letter.isprintable() else "?" for letter in str(text)[:longest])


def inert(text: str) -> str:
    """The same to the eye, but with no mention, Markdown link or encoded mail header in it."""
    return _SIGNS.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
