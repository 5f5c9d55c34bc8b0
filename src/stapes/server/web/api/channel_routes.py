"""Where notifications go."""

from typing import Annotated, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from stapes.server.notify import management
from stapes.server.notify.channels import open_channel
from stapes.server.web.api.parameters import Id
from stapes.server.web.dependencies import Admin, Db, public_url, settings_of
from stapes.tasks.monitor import Severity

router = APIRouter(prefix="/api/v1/channels", tags=["notifications"])


class Routing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = ""
    least_severity: Annotated[Literal["warning", "danger"], BeforeValidator(str)] = "warning"
    group_names: list[str] | None = Field(None, description="Null takes every sensor")

    @property
    def route(self) -> management.Route:
        return management.Route(Severity(self.least_severity), self.group_names)


class NewChannel(Routing):
    address: str = Field(description="As for --notify. It is never shown again")


class Channel(Routing):
    model_config = ConfigDict(extra="ignore")

    id: int
    kind: str
    is_option: bool = Field(description="Whether a server is given it as an option")
    sent_at: float | None
    error: str | None = Field(description="Why the latest try failed")
    queued: int
    undelivered: int = Field(description="Events that it refused, or that waited too long")


class TestResult(BaseModel):
    error: str | None


@router.get("")
def list_channels(db: Db, _: Admin) -> list[Channel]:
    with db.read() as connection:
        return [Channel.model_validate(row._asdict()) for row in connection.execute(management.LISTING)]


@router.post("", status_code=201)
def add_channel(request: Request, db: Db, _: Admin, new: NewChannel) -> Channel:
    target = open_channel(new.address), None
    (channel_id,) = management.add(db, [target], new.route, public_url(request), new.name)
    with db.read() as connection:
        return Channel.model_validate(management.find(connection, channel_id)._asdict())


@router.put("/{channel_id}", status_code=204)
def route_channel(db: Db, _: Admin, channel_id: Id, routing: Routing) -> None:
    management.change(db, channel_id, routing.route, routing.name)


@router.delete("/{channel_id}", status_code=204)
def remove_channel(request: Request, db: Db, _: Admin, channel_id: Id) -> None:
    """With the events that wait for it."""
    management.remove(db, channel_id, settings_of(request).notify)


@router.post("/{channel_id}/test")
def send_test(request: Request, db: Db, _: Admin, channel_id: Id) -> TestResult:
    error = management.send_test(db, channel_id, settings_of(request).notify, public_url(request))
    return TestResult(error=error)


@router.post("/{channel_id}/resend", status_code=204)
def send_again(db: Db, _: Admin, channel_id: Id) -> None:
    """Queue its undelivered events again."""
    management.settle(db, channel_id, send_again=True)
