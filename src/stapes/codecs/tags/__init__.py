"""The `tags` codec: a clip's sound levels and its strongest AudioSet classes, in 11 to 222 bytes."""

from stapes.codecs.tags.codec import TagsCodec

__all__ = ["TagsCodec"]
