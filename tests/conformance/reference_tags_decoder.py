"""A decoder written from docs/formats/tags.md alone. It gives None for a packet that must be refused."""

import math


def a_weighting(f):
    poles = (f**2 + 20.599**2) * math.sqrt((f**2 + 107.653**2) * (f**2 + 737.862**2)) * (f**2 + 12194.2**2)
    return 20 * math.log10(12194.2**2 * f**4 / poles) + 2


def decode(packet):
    if not 11 <= len(packet) <= 222:
        return None
    bits = [byte >> shift & 1 for byte in packet[1:] for shift in range(7, -1, -1)]
    position, ended, classes, scores = 0, False, [], [14]

    def read(count):
        nonlocal position
        value = 0
        for _ in range(count):
            value, position = 2 * value + bits[position], position + 1
        return value

    def ones():
        count = 0
        while read(1):
            count += 1
        return count

    def run(end):
        nonlocal ended
        while not ended and position < end:
            if len(classes) >= 4:
                n = ones()
                if gap := 4 * (2**n - 1) + read(n + 2):
                    classes.append((classes[-1] + gap) % 527)
                    scores.append(scores[-1])
                    continue
            symbol = read(9)
            if symbol >= 496:
                symbol = 2 * symbol + read(1) - 496
            ended = symbol == 527
            if not ended:
                step = read(5) if not classes else 4 * ones() + read(2) if len(classes) < 4 else 1 + ones()
                classes.append((symbol + 271) % 527)
                scores.append(scores[-1] - step)

    code = read(4)
    seconds = [1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 30, 60, 120, 300][code] if code < 15 else read(16) / 100
    laeq, rise, drop = -130 + read(10) / 5, read(6), read(7)
    mark, high, low = None, [31] * 28, [1.5] * 28
    try:
        run(72)
        mark = read(8)
        run(248)
        for band in range(28 if seconds >= 1 else 0):
            high[band] = read(5)
        run(680)
        for band in range(28):
            if high[band] != 31:
                low[band] = read(2)
        run(1768)
    except IndexError:
        pass
    if not 0.1 <= seconds <= 600 or scores[-1] < -11 or len(set(classes)) != len(classes):
        return None
    return {
        "seconds": seconds,
        "laeq": laeq,
        "lafmax": laeq + (rise / 2 if rise < 48 else rise - 24),
        "la90": max(-130, laeq - ((drop - 1) / 2 if drop < 81 else 2 * drop - 122)),
        "classes": classes,
        "probabilities": [1 / (1 + math.exp(-min(score / 2, score + 2.5))) for score in scores[1:]],
        "tagger": mark,
        "third_octaves": [
            math.nan if h == 31 else laeq - (4 * h + w) / 2 - a_weighting(1000 * 10 ** (k / 10))
            for k, h, w in zip(range(-15, 13), high, low, strict=True)
        ],
    }
