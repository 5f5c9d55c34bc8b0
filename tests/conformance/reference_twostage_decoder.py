"""A twostage packet's latent, decoded from docs/formats/twostage-packet.md, without the package."""

import struct

import brotli
import numpy as np
import zstandard
from scipy.fft import idct

from conformance.reference_range_decoder import RangeDecoder


def latent_of(packet, dictionary, primer):
    first, rate, samples, level, flags = struct.unpack_from("<BIIBB", packet)
    assert first == 9
    stream, length = packet[20 if flags & 16 else 16 :], ceil(ceil(samples * 22050, rate) + 40, 8)
    if level == 16:
        return np.frombuffer(stream, "<f2")
    blocks = max((length + 64 + 1375) // 2751, 1)
    size = ceil(length + 64, blocks) + 64
    if not flags & 4:
        dictionary = primer = b""
    if flags & 3 == 0:
        values = range_values(stream, blocks, size)
    elif flags & 3 == 1:
        values = byte_values(brotli.decompress(primer + stream)[len(dictionary) :], blocks * size)
    else:
        content = zstandard.ZstdCompressionDict(dictionary, zstandard.DICT_TYPE_RAWCONTENT)
        data = zstandard.ZstdDecompressor(content).decompressobj().decompress(stream)
        values = byte_values(data, blocks * size)
    latent = np.zeros(blocks * size)
    for number, block in enumerate(idct(np.reshape(values, (blocks, size)) / 2**level, norm="ortho")):
        weight = np.ones(size)
        if number:
            weight[:64] = np.sin(np.pi * (np.arange(64) + 0.5) / 128) ** 2
        place = latent[number * (size - 64) :][:size]
        place[:] = weight * block + (1 - weight) * place
    return latent[64 : 64 + length]


def byte_values(data, count):
    large = struct.iter_unpack("<I", data[count:])
    folded = [byte if byte < 255 else next(large)[0] for byte in data[:count]]
    return [-(value + 1) // 2 if value % 2 else value // 2 for value in folded]


def range_values(stream, blocks, size):
    decoder, runs, signs = RangeDecoder(stream), {}, [[16384, 12] for _ in range(8)]
    values = []
    for _ in range(blocks):
        fast, slow, weights, recent = 4096, 4096, [0] * 8, [0] * 8
        for _ in range(size):
            prediction = limit(sum(w * r for w, r in zip(weights, recent, strict=True)), 32767 * 4096)
            rounded, expected = abs(prediction) + 2048, (fast + slow) // 2
            miss = magnitude(decoder, runs, expected)
            if miss and decoder.adaptive(signs[rounded % 4096 // 512 if expected < 4096 else 4]):
                miss = -miss
            values.append((rounded // 4096 + miss) * (-1 if prediction < 0 else 1))
            heard = limit(values[-1], 32767)
            step = divide((4096 * heard - prediction) * 8192, 8 + heard**2 + sum(r * r for r in recent))
            weights = [
                limit(w + divide(step * r, 65536), 16384) for w, r in zip(weights, recent, strict=True)
            ]
            recent = [heard, *recent[:-1]]
            m = 4096 * min(abs(miss), 32767)
            fast, slow = fast + m // 4 - fast // 4, slow + m // 16 - slow // 16
    assert not decoder.ended
    return values


def magnitude(decoder, runs, expected):
    (left, halvings), (scaled, shift) = halved(expected, 4), halved(expected, 8192)
    for run in range(12):
        context = runs.setdefault((left + 2 * halvings, min(run, 2)), [32000 * 4096 // (4096 + scaled), 12])
        if not decoder.adaptive(context):
            return run * 2**shift + decoder.bits(shift)
    count = 1
    while count < 25 and decoder.bits(1):
        count += 1
    return decoder.bits(count)


def halved(number, bound):
    times = 0
    while number >= bound:
        number, times = number // 2, times + 1
    return number, times


def ceil(number, divisor):
    return -(-number // divisor)


def divide(number, divisor):
    return number // divisor if number >= 0 else ceil(number, divisor)


def limit(number, bound):
    return max(-bound, min(number, bound))
