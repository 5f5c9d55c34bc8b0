"""Pictures of one clip as each codec delivers it."""

from collections.abc import Iterable

from stapes.lab.harness.codec_under_test import CodecUnderTest
from stapes.lab.harness.packet_cache import PacketCache
from stapes.lab.harness.recordings import Recording
from stapes.lab.reporting.html import ReportFigure
from stapes.lab.reporting.plots import drawing, png
from stapes.signal.plots import draw_digest, draw_spectrogram, picture_grid
from stapes.signal.rungs import Digest, Rung, Tags
from stapes.signal.spectrum import as_spectrogram, log_mel
from stapes.tasks.listen import report

_RANGE_DB = 60


def after_each_codec(
    recording: Recording, candidates: Iterable[CodecUnderTest], cache: PacketCache
) -> list[ReportFigure]:
    """The original and then each codec, all on one grid and colour scale. A digest shows as its spectra."""
    sound = recording.read()
    grid = picture_grid(sound.rate)
    original = log_mel(sound, grid)
    top = float(original.db.max())

    def picture(heard: Rung, caption: str) -> ReportFigure:
        with drawing(5.2, 3.2) as figure:
            if isinstance(heard, Tags):
                strongest = report(heard).tags[:8][::-1]
                axes, probabilities = figure.subplots(), [tag.probability for tag in strongest]
                axes.barh([tag.label.partition(",")[0] for tag in strongest], probabilities)
                axes.set(xlim=(0, 1), xlabel="Probability")
            elif isinstance(heard, Digest):
                draw_digest(figure.subplots(), heard)
            else:
                draw_spectrogram(figure.subplots(), as_spectrogram(heard, grid), (top - _RANGE_DB, top))
            return ReportFigure(png(figure, dpi=90), caption)

    pictures = [picture(original, "The original")]
    for candidate in candidates:
        packet = cache.packet(candidate, recording)
        pictures.append(
            picture(candidate.codec.decode(packet), f"{candidate.description}: {len(packet):,} bytes")
        )
    return pictures
