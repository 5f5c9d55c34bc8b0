"""Puts the dashboard into the web application."""

from fastapi import FastAPI

from stapes.server.web.dashboard import rendering
from stapes.server.web.dashboard.forms import once, refusals
from stapes.server.web.dashboard.pages import city, clip, clip_list, downloads, fleet, login, sensor
from stapes.server.web.dashboard.pages.admin import access, alarms, notifications, sensors, storage
from stapes.server.web.dashboard.pages.assets import logs, overview, sensor_lists
from stapes.server.web.dashboard.pages.survey import air, labels, noise_map


def install(app: FastAPI) -> None:
    app.state.error_page = refusals.error_page
    app.add_middleware(once.SubmitOnce)
    for module in (rendering, once, login, access, fleet, sensors, alarms, sensor, clip, city, downloads):
        app.include_router(module.router)
    for module in (notifications, storage, noise_map, air, labels, clip_list, logs, overview, sensor_lists):
        app.include_router(module.router)
