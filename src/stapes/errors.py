"""The errors that bad input raises. Each message names the cause and is fit to show to a user."""


class StapesError(Exception):
    """The base of every error of this package."""


class SettingError(StapesError, ValueError):
    """A wrong call: an unknown codec, a value out of range, options that exclude each other."""


class AudioError(StapesError, ValueError):
    """A recording or an array that does not hold usable sound."""


class PacketError(StapesError, ValueError):
    """Bytes that are not a packet, or a damaged `.stapes` file."""


class RungError(StapesError, ValueError):
    """More was asked of a packet than it holds."""


class ModelError(StapesError, ValueError):
    """A model or weights that cannot be read, learned, or applied to a clip."""


class OutputError(StapesError):
    """A result that cannot be written."""


class MissingDependencyError(StapesError):
    """An extra or an outside program that is not installed."""
