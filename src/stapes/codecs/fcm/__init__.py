"""Feature coding for machines: an image network's view of the log-mel picture, through a video codec."""

from stapes.codecs.fcm.codec import FcmCodec

__all__ = ["FcmCodec"]
