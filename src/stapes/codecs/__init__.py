"""The codecs, the packet header and the `.stapes` file."""
