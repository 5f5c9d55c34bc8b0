"""Puts the dashboard into the web application."""

from fastapi import FastAPI

from stapes.server.web.dashboard import rendering
from stapes.server.web.dashboard.pages import city, clip, downloads, fleet, forms, login, sensor


def install(app: FastAPI) -> None:
    app.state.error_page = rendering.error_page
    for module in (rendering, login, fleet, forms, sensor, clip, city, downloads):
        app.include_router(module.router)
