"""The sound of an RTSP camera. This runs in the capture process."""

import errno
import socket
import ssl
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer
from cryptography import x509

from stapes.edge.sources.losses import LossDetector
from stapes.edge.sources.segmenter import BLOCK_SECONDS
from stapes.errors import AudioError
from stapes.signal.reading.demuxing import ANY_TAGS
from stapes.util.arrays import Floats
from stapes.util.urls import Address, tls_context

_RTSP = {
    "rtsp_flags": "prefer_tcp",
    "protocol_whitelist": "tcp,udp,rtp,tls",
    "tls_verify": "1",
    "analyzeduration": "500000",  # Microseconds. FFmpeg would wait long for video that nobody decodes.
}
_SETTLING_SECONDS = 0.06  # A codec whose frames overlap gives wrong sound for this long after a loss.
_HANDSHAKE_SECONDS = 5
_WRONG_NAME = (62, 64)  # OpenSSL's codes for a host name and an address that a certificate does not hold.
_OUT_OF_DATE = (9, 10)
_REFUSALS = (OSError, av.HTTPUnauthorizedError, av.HTTPForbiddenError, av.HTTPNotFoundError)


def listen(
    address: Address, authority: Path | None, with_video: bool, channel: int | None
) -> Iterator[tuple[Floats, int, bool]]:
    """Mono blocks, with their sample rate and whether they follow a gap.

    It ends without an error where the camera might do better `with_video`.
    """
    heard = False
    try:
        with _open(address, authority, with_video) as container:
            if not container.streams.audio:
                raise AudioError("it has no sound track")
            for block in _blocks(container, channel):
                heard = True
                yield block
    except av.FFmpegError as error:  # Its full text would quote the URL.
        if heard or with_video or isinstance(error, _REFUSALS):
            raise AudioError(error.strerror) from None


def _blocks(container: InputContainer, channel: int | None) -> Iterator[tuple[Floats, int, bool]]:
    track, timeline = container.streams.audio[0], LossDetector()
    if track.codec_context is None:
        raise AudioError("its sound is in a coding that FFmpeg cannot decode")
    settling = 0 if track.codec_context.name.startswith("pcm_") else _SETTLING_SECONDS
    blocks, gap, unsettled = None, False, settling
    form: tuple[int, str, str] | None = None
    for packet in container.demux(track):
        try:
            frames = packet.decode()
        except av.FFmpegError:
            blocks, gap, unsettled = None, True, settling
            continue
        for frame in frames:
            rate = frame.sample_rate
            former, form = form, (rate, frame.layout.name, frame.format.name)
            if timeline.follows_loss(frame.time, frame.samples / rate) or former not in (None, form):
                blocks, gap, unsettled = None, True, settling
            if unsettled > 0:
                unsettled -= frame.samples / rate
                continue
            blocks = blocks or av.AudioResampler("fltp", frame_size=round(rate * BLOCK_SECONDS))
            frame.pts = None
            for block in blocks.resample(frame):
                samples = block.to_ndarray()
                if channel and channel > len(samples):
                    raise AudioError(f"it has no channel {channel}, since it has only {len(samples)}")
                chosen = samples[channel - 1 : channel] if channel else samples
                yield chosen.mean(axis=0, dtype="float32"), rate, gap
                gap = False


def _open(address: Address, authority: Path | None, with_video: bool) -> InputContainer:
    # PyAV's own TLS library looks for authorities where the system that built it keeps them.
    trusted = authority or ssl.get_default_verify_paths().cafile
    options = _RTSP | {"allowed_media_types": "video+audio" if with_video else "audio"}
    options |= {"ca_file": str(trusted)} if trusted else {}
    for name in (*_names(address, authority), None):
        try:
            naming = {"verifyhost": name} if name else {}
            opened: InputContainer = av.open(address.with_secrets, "r", "rtsp", options | naming, **ANY_TAGS)
            return opened
        except av.FFmpegError as error:
            if not (address.is_encrypted and error.errno == errno.EIO):
                raise
    raise AudioError(_tls_failure(address, authority))


def _names(address: Address, authority: Path | None) -> list[str]:
    """A name in the camera's certificate, if the owner gave that very one, which is proof enough."""
    if not authority:
        return []
    try:
        shown = ssl.get_server_certificate((address.host, address.port), timeout=_HANDSHAKE_SECONDS)
        certificate = x509.load_pem_x509_certificate(shown.encode())
        if certificate not in x509.load_pem_x509_certificates(authority.read_bytes()):
            return []
        others = [each.value for each in certificate.extensions]
    except (OSError, ValueError):
        return []
    names = [
        str(name.value)
        for other in others
        if isinstance(other, x509.SubjectAlternativeName)
        for name in other
        if isinstance(name, x509.DNSName | x509.IPAddress)
    ]
    names += [
        str(each.value) for each in certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    ]
    return [name.replace("*", "camera") for name in names[:1]]


def _tls_failure(address: Address, authority: Path | None) -> str:
    """FFmpeg gives one error for every cause, so shake hands again to learn which."""
    try:
        with socket.create_connection((address.host, address.port), _HANDSHAKE_SECONDS) as connection:
            tls_context(authority).wrap_socket(connection, server_hostname=address.host).close()
    except ssl.SSLCertVerificationError as error:
        if error.verify_code in _WRONG_NAME:
            return (
                f"its certificate is made for another name than {address.host}: put that name in the URL, "
                "or give the camera's own certificate as --camera-ca"
            )
        if error.verify_code in _OUT_OF_DATE:
            return f"its {error.verify_message}: check this computer's clock, or renew the certificate"
        if authority:
            return (
                f"its certificate is neither in {authority} nor signed by one there: {error.verify_message}"
            )
        return f"its certificate is not trusted: {error.verify_message} (see --camera-ca)"
    except OSError as error:
        return f"TLS failed: {error.strerror or error}"
    return "FFmpeg could not open it over TLS, although its certificate is trusted"
