"""The server's own errors. Each carries the HTTP status that it stands for."""

from stapes.errors import StapesError


class ServerError(StapesError):
    """The data folder, the database or the network is not as the server needs it."""

    status = 503


class UnknownCallerError(ServerError):
    status = 401


class ForbiddenError(ServerError):
    status = 403


class NotFoundError(ServerError):
    status = 404


class ConflictError(ServerError):
    """An action that does not fit how things stand now."""

    status = 409


class GoneError(ServerError):
    status = 410


class TooLargeError(ServerError):
    status = 413


class TooOftenError(ServerError):
    status = 429


def status_of(error: StapesError) -> int:
    return error.status if isinstance(error, ServerError) else 400
