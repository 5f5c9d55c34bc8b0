"""The one file format of models and weights: JSON facts and named arrays in a zip, never a pickle."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stapes.errors import ModelError
from stapes.util.atomic_write import replacing

MAX_UNPACKED_BYTES = 2 << 30
_MANIFEST = "stapes.json"


@dataclass(frozen=True, eq=False)
class Archive:
    kind: str
    """What the file is, such as "detector" or "fcm"."""
    version: int
    """The version of that kind's layout."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)

    @cached_property
    def fingerprint(self) -> bytes:
        """SHA-256 of the content, whatever zip library stored it."""
        digest = hashlib.sha256(self._manifest())
        for name, array in sorted(self.arrays.items()):
            digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
            digest.update(array.tobytes())
        return digest.digest()

    def expect(self, kind: str, newest_version: int) -> None:
        """Refuse an archive of another kind, or one from a later release."""
        if self.kind != kind:
            raise ModelError(f"this is a Stapes file of kind {self.kind!r}, where {kind!r} is needed")
        if self.version < 1:
            raise ModelError(f"this {kind} file is damaged: it claims version {self.version}")
        if self.version > newest_version:
            raise ModelError(f"this {kind} file has version {self.version}: upgrade Stapes to open it")

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as bundle:
            # A bare ZipInfo has a fixed date, so equal content gives equal bytes.
            bundle.writestr(zipfile.ZipInfo(_MANIFEST), self._manifest())
            for name, array in sorted(self.arrays.items()):
                with bundle.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                    np.save(member, array, allow_pickle=False)
        return buffer.getvalue()

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.to_bytes())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls._read(io.BytesIO(data), "an embedded archive")

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls._read(path, str(path))

    @classmethod
    def _read(cls, source: Path | io.BytesIO, name: str) -> Self:
        try:
            with zipfile.ZipFile(source) as bundle:
                if sum(member.file_size for member in bundle.infolist()) > MAX_UNPACKED_BYTES:
                    raise ValueError(f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB")
                manifest = json.loads(bundle.read(_MANIFEST))
                arrays = {
                    member.removesuffix(".npy"): np.load(io.BytesIO(bundle.read(member)), allow_pickle=False)
                    for member in bundle.namelist()
                    if member.endswith(".npy")
                }
            return cls(str(manifest["kind"]), int(manifest["version"]), dict(manifest["facts"]), arrays)
        except OSError as error:
            raise ModelError(f"cannot read {name}: {error.strerror or error}") from error
        except _DAMAGE as error:
            raise ModelError(
                f"{name} is not a Stapes model or weights file, or is damaged ({error})"
            ) from error

    def _manifest(self) -> bytes:
        manifest = {"kind": self.kind, "version": self.version, "facts": dict(self.facts)}
        return json.dumps(manifest, sort_keys=True).encode()


# What zipfile, json and np.load raise on damaged input.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    MemoryError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)
