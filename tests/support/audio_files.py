"""Simulated sound, and audio files made from it."""

import struct

import av
import numpy as np


def motor(seconds, rate=16_000):
    """Two tones over noise that never repeats, so that any shift in time shows."""
    time = np.arange(round(seconds * rate)) / rate
    noise = np.convolve(np.random.default_rng(1).normal(0, 0.05, len(time)), np.ones(4) / 2, "same")
    return (0.1 * np.sin(2 * np.pi * 211 * time) + 0.05 * np.sin(2 * np.pi * 977 * time) + noise).astype("f4")


def write_coded(path, samples, rate, codec, layout="mono", cover=False, tags=(), **options):
    """Write `samples` to every channel through FFmpeg, which takes the container from the suffix."""
    with av.open(str(path), "w", "mp4" if path.suffix == ".m4a" else None, options=options) as container:
        container.metadata.update(tags)
        stream = container.add_stream(codec, rate=rate, layout=layout)
        if cover:
            art = container.add_stream("png", width=8, height=8, pix_fmt="rgb24")
            art.disposition = av.stream.Disposition.attached_pic.value
            container.mux(art.encode(av.VideoFrame(8, 8, "rgb24")) + art.encode())
        packed = np.repeat(samples, av.AudioLayout(layout).nb_channels)[None]
        frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode())
    return path


def write_wave(path, samples, comment=None, **chunks):
    """16-bit mono at 16 kHz, with an INFO comment and any other chunks after the sound."""

    def chunk(name, body):
        return struct.pack(f"<4sI{len(body) + len(body) % 2}s", name.encode(), len(body), body)

    parts = {"fmt ": struct.pack("<2H2I2H", 1, 1, 16_000, 32_000, 2, 16)}
    if comment:
        parts["LIST"] = b"INFO" + chunk("ICMT", comment)
    parts |= {"data": np.round(samples * 32_768).astype("<i2").tobytes(), **chunks}
    path.write_bytes(chunk("RIFF", b"WAVE" + b"".join(chunk(*part) for part in parts.items())))
    return path
