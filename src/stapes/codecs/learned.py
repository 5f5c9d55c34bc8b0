"""What the built-in learned codecs share: networks that load once, and packets that name their weights."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any, Generic, TypeVar, cast

from stapes.archive import Archive
from stapes.codecs.clip_header import ExtentCodec
from stapes.errors import PacketError
from stapes.nn.runtime import Graph
from stapes.util.extras import require_extra

FINGERPRINT_BYTES = 4

_Networks = TypeVar("_Networks")


def short_fingerprint(weights: Archive) -> bytes:
    """What a packet says of the weights that made it."""
    return weights.fingerprint[:FINGERPRINT_BYTES]


class LazyGraphs:
    """Each graph loads when it is first used, so a sensor never loads a decoder."""

    def __init__(self, archive: Archive, names: Iterable[str]) -> None:
        self._exported = {name: archive.arrays[name] for name in names}
        self._loaded: dict[str, Graph] = {}

    def __getitem__(self, name: str) -> Graph:
        if name not in self._loaded:
            self._loaded[name] = Graph(self._exported[name])
        return self._loaded[name]


class LearnedCodec(ExtentCodec, Generic[_Networks]):
    learned = True
    weights: Archive
    networks_class: type[_Networks]
    """It is made from the weights, and refuses damaged ones."""

    def __init__(self, value: int | None = None, weights: Archive | None = None) -> None:
        super().__init__(value, weights)
        require_extra("neural", f"the {self.name} codec")
        _ = self.networks  # Damaged weights show now, and not once for every clip.

    @property
    def networks(self) -> _Networks:
        """Codecs that are made from one archive, as for each setting or each packet, share them."""
        networks: _Networks = _opened(cast(Hashable, self.networks_class), self.weights)
        return networks

    @property
    def packet_fingerprint(self) -> bytes:
        return short_fingerprint(self.weights)

    def check_weights(self, fingerprint: bytes) -> None:
        """Refuse a packet that names other weights."""
        if fingerprint != self.packet_fingerprint:
            raise self.other_weights(fingerprint.hex(), self.packet_fingerprint.hex())

    @staticmethod
    def other_weights(theirs: str, ours: str) -> PacketError:
        return PacketError(
            f"the packet was made with other weights ({theirs}) than these ({ours}): "
            "give the ones that encoded it"
        )


@lru_cache(maxsize=8)  # As many as the server keeps open.
def _opened(networks_class: Any, archive: Archive) -> Any:
    return networks_class(archive)
