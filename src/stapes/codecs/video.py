"""One 10-bit 4:0:0 picture as a VVC or HEVC intra frame, and back.

A stream is a plain Annex B byte stream. It does not hold the picture's unpadded shape: its caller does.
"""

import re
import shutil
import subprocess
import tempfile
from fractions import Fraction
from pathlib import Path
from typing import Literal

import av
import numpy as np
from numpy.typing import NDArray

from stapes.errors import MissingDependencyError, PacketError, SettingError
from stapes.util.arrays import Ints

Standard = Literal["vvc", "hevc"]
Shape = tuple[int, int]

PEAK = 1023
HIGHEST_QP: dict[Standard, int] = {"vvc": 63, "hevc": 51}
MAX_SIDE = 25_000
MAX_PIXELS = 1 << 24
VVC_ENCODER = "vvencFFapp"

_PIXEL_FORMAT = "gray10le"
_START_CODE = b"\0\0\1"

# Both encoders use the QP as given, with no offset for an intra frame and no tuning for the eye.
_VVENC_OPTIONS = (
    "--preset faster --Threads 0 --Verbosity 1 --FrameRate 1 --FramesToBeEncoded 1 "
    "--InputBitDepth 10 --InputChromaFormat 400 --ChromaFormatIDC 400 --GOPSize 1 --IntraPeriod 1 "
    "--PerceptQPA 0 --GOPQPA 0 --IntraQPOffset 0 --MCTF 0 --BIM 0 "
    "--AccessUnitDelimiter 0 --HrdParametersPresent 0 --VuiParametersPresent 0"
)
_X265_OPTIONS = (
    "log-level=none:info=0:pools=none:frame-threads=1:wpp=0:keyint=1:ipratio=1:"
    "vui-timing-info=0:vui-hrd-info=0:allow-non-conformance=1"
)

# The NAL unit headers of a stream, in hexadecimal: its parameter sets and one IDR slice.
_UNITS = {"vvc": "0079 0081( 0089){0,8} 0041", "hevc": "4001 4201 4401 2801"}
_SEQUENCE_HEADER = {"vvc": b"\x00\x79", "hevc": b"\x42\x01"}
# The bits of a sequence parameter set before its width and height, for one sub-layer of 4:0:0.
_BITS_BEFORE_SIZE = {"vvc": ".{8}00000..1.{18}0.{5}0{8}.(0|1.)", "hevc": ".{4}000.{97}11"}


def has_encoder(standard: Standard) -> bool:
    return shutil.which(VVC_ENCODER) is not None if standard == "vvc" else "libx265" in av.codecs_available


def require_encoder(standard: Standard) -> None:
    if has_encoder(standard):
        return
    if standard == "hevc":
        raise MissingDependencyError("coding HEVC needs a PyAV built with x265, as its wheels are")
    raise MissingDependencyError(
        f"coding VVC needs the program {VVC_ENCODER} on PATH: install VVenC with its full-feature encoder "
        "(https://github.com/fraunhoferhhi/vvenc), or choose hevc, which needs nothing more"
    )


def encode_picture(picture: Ints, standard: Standard, qp: int) -> bytes:
    """Code rows by columns of values from 0 to `PEAK`."""
    height, width = picture.shape
    if not _fits((height, width)):
        raise SettingError(
            f"a picture of {height} by {width} is past the limits of {MAX_SIDE:,} a side and "
            f"{MAX_PIXELS:,} in all: use shorter clips"
        )
    if not 0 <= qp <= HIGHEST_QP[standard]:
        raise SettingError(f"{standard} takes a QP from 0 to {HIGHEST_QP[standard]}, not {qp}")
    require_encoder(standard)
    rows, columns = _padded((height, width))
    padded = np.pad(picture, ((0, rows - height), (0, columns - width)), "edge").astype("<u2", order="C")
    stream = _vvenc(padded, qp) if standard == "vvc" else _x265(padded, qp)
    return b"".join(_START_CODE + unit.rstrip(b"\0") for unit in stream.split(_START_CODE)[1:])


def decode_picture(stream: bytes, standard: Standard, shape: Shape) -> NDArray[np.uint16]:
    """The picture of this shape. Any other stream is a `PacketError`."""
    rows, columns = _padded(shape)
    if not _fits(shape) or not _declares(stream, standard, (rows, columns)):
        raise PacketError(f"the packet does not hold one {standard} picture of {shape[0]} by {shape[1]}")
    decoder = av.CodecContext.create(standard, "r")
    decoder.thread_count = 1
    decoder.options = {"err_detect": "explode"}
    try:
        frames = [*decoder.decode(av.Packet(stream)), *decoder.decode(None)]
    except av.FFmpegError as error:
        raise PacketError(f"the packet's {standard} picture is damaged: {error.strerror}") from error
    if [(frame.format.name, frame.height, frame.width) for frame in frames] != [
        (_PIXEL_FORMAT, rows, columns)
    ]:
        raise PacketError(f"the packet's {standard} picture is damaged")
    picture: NDArray[np.uint16] = np.minimum(frames[0].to_ndarray()[: shape[0], : shape[1]], PEAK)
    return picture


def _fits(shape: Shape) -> bool:
    return min(shape) > 0 and max(shape) <= MAX_SIDE and shape[0] * shape[1] <= MAX_PIXELS


def _padded(shape: Shape) -> Shape:
    """Both standards need multiples of 8, and x265 at least 16."""
    rows, columns = (max(16, side + -side % 8) for side in shape)
    return rows, columns


def _declares(stream: bytes, standard: Standard, shape: Shape) -> bool:
    """Whether this is one picture of this shape. FFmpeg would allocate for any size that a stream claims."""
    lead, *units = stream.split(_START_CODE, 16)
    if lead or not re.fullmatch(_UNITS[standard], " ".join(unit[:2].hex() for unit in units)):
        return False
    sequence = next(unit for unit in units if unit.startswith(_SEQUENCE_HEADER[standard]))[2:64]
    if re.search(b"\0\0[\0\2]", sequence):  # A decoder would end the unit here.
        return False
    bits = "".join(f"{byte:08b}" for byte in sequence.replace(b"\0\0\3", b"\0\0"))
    return re.match(_BITS_BEFORE_SIZE[standard] + _golomb(shape[1]) + _golomb(shape[0]), bits) is not None


def _golomb(value: int) -> str:
    return f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1)


def _vvenc(picture: NDArray[np.uint16], qp: int) -> bytes:
    with tempfile.TemporaryDirectory(prefix="stapes-") as folder:
        source, stream = Path(folder, "picture.yuv"), Path(folder, "picture.266")
        picture.tofile(source)
        size = f"{picture.shape[1]}x{picture.shape[0]}"
        command = [VVC_ENCODER, *_VVENC_OPTIONS.split(), "--Size", size, "--QP", str(qp)]
        run = subprocess.run([*command, "-i", source, "-b", stream], capture_output=True, text=True)
        if run.returncode or not stream.exists():
            raise MissingDependencyError(
                f"{VVC_ENCODER} failed with status {run.returncode}; install a current VVenC. "
                f"It said: {(run.stdout + run.stderr).strip()[-300:]}"
            )
        return stream.read_bytes()


def _x265(picture: NDArray[np.uint16], qp: int) -> bytes:
    encoder = av.CodecContext.create("libx265", "w")
    encoder.height, encoder.width = picture.shape
    encoder.pix_fmt = _PIXEL_FORMAT
    encoder.time_base = Fraction(1)
    encoder.thread_count = 1
    encoder.options = {"preset": "slow", "tune": "psnr", "x265-params": f"{_X265_OPTIONS}:qp={qp}"}
    frame = av.VideoFrame.from_ndarray(picture, _PIXEL_FORMAT)
    return b"".join(bytes(packet) for packet in [*encoder.encode(frame), *encoder.encode(None)])
