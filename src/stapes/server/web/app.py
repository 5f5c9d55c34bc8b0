"""The web application: its routes, and how it answers what goes wrong."""

import logging
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from stapes.errors import StapesError
from stapes.server.db.database import Database, cause_of
from stapes.server.errors import status_of
from stapes.server.fleet import coverage
from stapes.server.health.watchdog import Watchdog
from stapes.server.scoring.model_store import ModelCache
from stapes.server.settings import Settings
from stapes.server.text import printable
from stapes.server.web import metrics
from stapes.server.web.api import (
    alarm_routes,
    asset_routes,
    channel_routes,
    clip_routes,
    ingest_routes,
    sensor_routes,
    storage_routes,
    survey_routes,
)
from stapes.server.web.dashboard import routes as dashboard
from stapes.server.web.dependencies import Reader
from stapes.server.web.middleware import Guard, refusal
from stapes.server.web.phone import routes as phone

log = logging.getLogger(__name__)
_FOR_PROGRAMS = ("/v1/", "/api/", "/metrics")


class _App(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        """These two come before FastAPI's own layers too."""
        return Guard(ingest_routes.Shortcut(super().build_middleware_stack(), _answer))


def create_app(
    database: Database, settings: Settings | None = None, watchdog: Watchdog | None = None
) -> FastAPI:
    """The routes alone: `run.serve` adds scoring, MQTT and notifications."""
    app = _App(
        title="Stapes",
        version=version("stapes"),
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Each request would look for it.
    )
    app.state.database = database
    app.state.settings = settings or Settings(database.folder)
    app.state.watchdog = watchdog or Watchdog(database)
    app.state.committer = ingest_routes.new_committer(database)
    app.state.models = ModelCache(database)
    failures = StapesError, HTTPException, RequestValidationError, DBAPIError, PoolTimeoutError
    for failure in (*failures, ClientDisconnect):
        app.add_exception_handler(failure, _answer)

    @app.get("/openapi.json", include_in_schema=False)
    def openapi(_: Reader) -> dict[str, Any]:
        return app.openapi()

    for routes in (
        ingest_routes,
        sensor_routes,
        clip_routes,
        alarm_routes,
        asset_routes,
        channel_routes,
        survey_routes,
    ):
        app.include_router(routes.router)
    app.include_router(storage_routes.router)
    app.include_router(metrics.router)
    dashboard.install(app)
    phone.install(app)
    return app


async def _answer(request: Request, error: Exception) -> Response:
    status, message = _described(error)
    if isinstance(error, DBAPIError) and coverage.outage.reason:
        message = f"{coverage.outage.reason}: try again later"
    path = request.scope["path"]
    if path.startswith(_FOR_PROGRAMS) or "text/html" not in request.headers.get("accept", ""):
        return refusal(request, status, message)
    page: Response = await request.app.state.error_page(request, status, message)
    return page


def _described(error: Exception) -> tuple[int, str]:
    if isinstance(error, StapesError):
        return status_of(error), printable(error)
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        return 422, printable("; ".join(problems))
    if isinstance(error, ClientDisconnect):
        return 400, "the body was cut short"
    log.error("the database failed: %s", cause_of(error) if isinstance(error, DBAPIError) else "it is busy")
    return 503, "the database is not available: try again"
