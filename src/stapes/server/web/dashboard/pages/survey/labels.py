"""Correcting a clip's label, and testing and using the head that a sensor's corrections give."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import Connection, select

from stapes.codecs.tags.audioset import CLASSES
from stapes.errors import ModelError
from stapes.server.admin import actions
from stapes.server.db.schema import AnyRow, clips, corrections, models
from stapes.server.errors import ConflictError
from stapes.server.fleet.sensor import get_sensor
from stapes.server.labels import site_head
from stapes.server.labels.corrections import correct, own_labels, take_back
from stapes.server.web.api.parameters import Id
from stapes.server.web.dashboard.paging import Page
from stapes.server.web.dashboard.rendering import render
from stapes.server.web.dependencies import Admin, Db, Reader
from stapes.tasks.listen import SOURCES

router = APIRouter(include_in_schema=False)

Text = Annotated[str, Form()]
Ticked = Annotated[bool, Form()]


def correcting(connection: Connection, clip: AnyRow) -> dict[str, Any]:
    """What a clip's page needs for its form."""
    own = [label for label, *_ in own_labels(connection, clip.sensor_id).values()]
    return {
        "correction": connection.execute(select(corrections).where(corrections.c.clip_id == clip.id)).first(),
        "known_labels": dict.fromkeys([*own, *(each.label for each in CLASSES)]),
        "sources": SOURCES,
    }


@router.post("/clips/{clip_id}/label")
def correct_label(
    db: Db,
    caller: Admin,
    clip_id: Id,
    label: Text = "",
    source: Text = "",
    pollution: Annotated[Literal["related", "unrelated", ""], Form()] = "",
) -> Response:
    correct(db, clip_id, caller.name, label, source or None, pollution or None)
    return RedirectResponse(f"/clips/{clip_id}", 303)


@router.post("/clips/{clip_id}/label/undo")
def undo(request: Request, _: Admin, clip_id: Id) -> Response:
    take_back(request.app.state.models, clip_id)
    return RedirectResponse(f"/clips/{clip_id}", 303)


@router.get("/sensors/{sensor_id}/labels")
def labels(request: Request, db: Db, caller: Reader, sensor_id: Id, page: int = 1) -> Response:
    with db.read() as connection:
        sensor = get_sensor(connection, sensor_id)
        listed = select(corrections, clips.c.time.label("heard_at")).join_from(corrections, clips)
        listed = listed.where(corrections.c.sensor_id == sensor_id).order_by(corrections.c.time.desc())
        values: dict[str, Any] = {"page": Page.of(connection.execute(listed).all(), page)}
        in_use = select(*models.c["name", "created_at"]).where(models.c.id == sensor.classifier_id)
        values["in_use"] = connection.execute(in_use).first()
    return render(request, caller, "survey/labels.html", sensor=sensor, **values)


@router.get("/sensors/{sensor_id}/head")
def trial(request: Request, db: Db, caller: Admin, sensor_id: Id) -> Response:
    with db.read() as connection:
        sensor = get_sensor(connection, sensor_id)
    try:
        values: dict[str, Any] = {"trial": site_head.try_head(db, sensor_id)[0]}
    except (ConflictError, ModelError) as error:
        values = {"trial": None, "lack": str(error)}
    return render(request, caller, "survey/head.html", sensor=sensor, apart=site_head.APART_SECONDS, **values)


@router.post("/sensors/{sensor_id}/head")
def use_head(db: Db, _: Admin, sensor_id: Id, version: Text = "", rescore: Ticked = False) -> Response:
    site_head.use_head(db, sensor_id, version, rescore)
    return RedirectResponse(f"/sensors/{sensor_id}/labels", 303)


@router.post("/sensors/{sensor_id}/head/detach")
def detach(db: Db, _: Admin, sensor_id: Id, rescore: Ticked = False) -> Response:
    actions.detach_classifier(db, sensor_id)
    if rescore:
        actions.score_again(db, sensor_id)
    return RedirectResponse(f"/sensors/{sensor_id}/labels", 303)
