"""The latent's channels as tiles of one picture, and back."""

import math

from stapes.util.arrays import Floats

Shape = tuple[int, int, int]
"""Channels, height and width."""


def tile_grid(channels: int) -> tuple[int, int]:
    """The rows and columns of the squarest grid that the channels fill exactly."""
    rows = max(count for count in range(1, math.isqrt(channels) + 1) if channels % count == 0)
    return rows, channels // rows


def packed_shape(shape: Shape) -> tuple[int, int]:
    rows, columns = tile_grid(shape[0])
    return rows * shape[1], columns * shape[2]


def pack(latent: Floats) -> Floats:
    channels, height, width = latent.shape
    tiles = latent.reshape(*tile_grid(channels), height, width)
    return tiles.swapaxes(1, 2).reshape(packed_shape((channels, height, width)))


def unpack(frame: Floats, shape: Shape) -> Floats:
    rows, columns = tile_grid(shape[0])
    return frame.reshape(rows, shape[1], columns, shape[2]).swapaxes(1, 2).reshape(shape)
