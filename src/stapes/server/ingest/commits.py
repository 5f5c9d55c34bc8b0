"""One commit for many messages, which are proven and stored as a set. One at fault harms no other."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from stapes.protocol import Reply
from stapes.server.access.tokens import live_tokens
from stapes.server.db.database import Database
from stapes.server.db.schema import AnyRow

DATABASE_AWAY = OperationalError, PoolTimeoutError
MOST_MESSAGES = 100
SMALL_BYTES = 16 << 10
"""Other writers wait for the whole of a commit. So it takes that many, and a larger message goes alone."""

Outcome = Reply | Exception
_Store = Callable[[Connection, Sequence[Any]], list[Reply]]


class Write(NamedTuple):
    """A message that has passed its checks. Those with the same `store` go to it together."""

    store: _Store
    content: Any


class Message(Protocol):
    @property
    def token_id(self) -> str | None:
        """The token that its sender claims to hold."""

    def check(self, token: "AnyRow | None", /) -> Write | Reply:
        """Prove the sender by that token, if it is live, and read the body. A reply leaves nothing to do."""


def commit_together(database: Database, messages: Sequence[Message]) -> list[Outcome]:
    """Each message's reply once it is durable, or its error."""
    outcomes: dict[int, Outcome] = {}
    contents: dict[_Store, list[tuple[int, Any]]] = defaultdict(list)

    def commit(store: _Store, placed: list[tuple[int, Any]], tries: int = 3) -> None:
        places, some = zip(*placed, strict=True)
        try:
            with database.writing(connection):
                replies = store(connection, some)
            outcomes.update(zip(places, replies, strict=True))
        except DATABASE_AWAY as error:
            if tries == 1 or not _is_deadlock(error):
                raise
            commit(store, placed, tries - 1)  # No network server would repeat its webhook.
        except Exception as error:
            if half := len(placed) // 2:
                commit(store, placed[:half])
                commit(store, placed[half:])
            else:
                outcomes[places[0]] = error

    try:
        with database.read() as connection:
            tokens = live_tokens(connection, {message.token_id for message in messages if message.token_id})
            for at, message in enumerate(messages):  # No lock is held yet.
                try:
                    checked = message.check(tokens.get(message.token_id or ""))
                except Exception as error:
                    outcomes[at] = error
                    continue
                if isinstance(checked, Write):
                    contents[checked.store].append((at, checked.content))
                else:
                    outcomes[at] = checked
            for store, placed in contents.items():
                commit(store, placed)
    except Exception as error:
        return [outcomes.pop(at, error) for at in range(len(messages))]
    # An error's traceback holds this frame. If the frame held the error too, the bodies would not be freed.
    return [outcomes.pop(at) for at in range(len(messages))]


def _is_deadlock(error: Exception) -> bool:
    """Rows are locked in order, but one that another server is just adding can come out of its turn."""
    return isinstance(error, OperationalError) and getattr(error.orig, "sqlstate", "") == "40P01"


def commit_alone(database: Database, checked: Write | Reply) -> Reply:
    if isinstance(checked, Reply):
        return checked
    with database.write() as connection:
        return checked.store(connection, [checked.content])[0]


def in_turns(
    store: _Store, connection: Connection, contents: Sequence[Any], senders: Iterable[Hashable]
) -> list[Reply]:
    """Store each sender's first message, then each one's second, so that a message finds those before it."""
    turns: dict[int, list[int]] = defaultdict(list)
    counts: dict[Hashable, int] = {}
    for at, sender in enumerate(senders):
        turn = counts[sender] = counts.get(sender, 0) + 1
        turns[turn].append(at)
    replies: dict[int, Reply] = {}
    for places in turns.values():
        replies.update(zip(places, store(connection, [contents[at] for at in places]), strict=True))
    return [replies[at] for at in range(len(contents))]
