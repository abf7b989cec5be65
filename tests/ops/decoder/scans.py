"""Writes random coefficients with any script of scans, each with Huffman tables of its own."""

import struct
from typing import NamedTuple

import numpy as np

# How many codes of each length a table may have.
LENGTHS = np.repeat(np.arange(2, 17), [1, 1, 2, 2, 2, 4, 4, 6, *[8] * 6, 60])


class Scan(NamedTuple):
    """The default band is a sequential file's."""

    components: tuple[int, ...]
    first: int = 0
    last: int = 63
    shift: int = 0
    refines: bool = False
    restart: int = 0


def marker(code, body):
    return struct.pack(">BBH", 0xFF, code, len(body) + 2) + bytes(body)


def random_script(components, seed, unsent=False):
    """A valid progressive one. With `unsent`, it may lack bits that libjpeg does not estimate."""
    random = np.random.default_rng(seed)
    left, script = np.full((components, 64), -1), []  # the bits that are still to be sent

    def wanted():
        return (left != 0) & (np.arange(64) < (10 if unsent else 64))

    while wanted().any():
        c = int(random.choice(np.flatnonzero(wanted().any(axis=1))))
        first = last = 0 if left[c, 0] < 0 else int(random.choice(np.flatnonzero(left[c])))
        members, bits = [c], int(left[c, first])
        if first:
            while first > 1 and left[c, first - 1] == bits and random.random() < 0.98:
                first -= 1
            while last < 63 and left[c, last + 1] == bits and random.random() < 0.98:
                last += 1
        else:
            alike = np.flatnonzero(left[:, 0] == bits).tolist()
            members = [one for one in alike if one == c or random.random() < 0.6]
        shift = bits - 1 if bits > 0 else int(random.integers(4))
        left[members, first : last + 1] = shift
        restart = int(random.choice([0, 0, 1, 2, 7]))
        script.append(Scan(tuple(members), first, last, shift, bits > 0, restart))
    return script


def scripted(height, width, factors, script, seed=0):
    random = np.random.default_rng(seed)
    most = np.max(factors, axis=0)
    mcus = -(-np.array([width, height]) // (8 * most))
    planes = [_random_blocks(random, *(mcus * own)[::-1]) for own in factors]
    progressive = script[0][1:3] != (0, 63)
    frame = struct.pack(">BHHB", 8, height, width, len(factors))
    frame += b"".join(bytes([c + 1, x << 4 | y, 0]) for c, (x, y) in enumerate(factors))
    file = b"\xff\xd8" + marker(0xC2 if progressive else 0xC0, frame)
    for scan in script:
        # Each component keeps the table that stood at its first scan.
        file += marker(0xDB, [0, *random.integers(1, 4, 64)])
        if len(scan.components) == 1:
            (c,) = scan.components
            across, down = -(-np.array([width, height]) * factors[c] // (8 * most))
            units = [[(c, planes[c][y, x])] for y, x in np.ndindex(down, across)]
        else:
            units = [
                [
                    (c, planes[c][y * factors[c][1] + i, x * factors[c][0] + j])
                    for c in scan.components
                    for i, j in np.ndindex(factors[c][::-1])
                ]
                for y, x in np.ndindex(*mcus[::-1])
            ]
        step = scan.restart or len(units)
        segments = [_tokens(scan, units[at : at + step]) for at in range(0, len(units), step)]
        file += _coded(scan, segments, random)
    return file + b"\xff\xd9"


def _random_blocks(random, down, across):
    """Empty, sparse and full ones, whose samples stay where all inverse DCTs agree."""
    density = random.choice([0, 0, 0.03, 0.3, 0.97], (down, across, 1))
    largest = np.where(density > 0.1, 12, 70)
    blocks = random.integers(-largest, largest + 1, (down, across, 64))
    blocks *= random.random(blocks.shape) < density
    blocks[..., 0] = random.integers(-200, 200, (down, across))
    return blocks


def _field(value):
    size = abs(value).bit_length()
    return size, f"{value if value > 0 else value + (1 << size) - 1:0{size}b}" if size else ""


def _tokens(scan, units):
    """Bits as text, and (table, symbol) for each code. A table is (is AC, component)."""
    tokens, levels, ended = [], {}, []  # `ended` has the correction bits of a run of blocks.

    def end_band(c):
        if ended:
            more = f"{len(ended):b}"[1:]
            tokens.extend([((1, c), len(more) << 4), more, *ended])
            ended.clear()

    for c, block in (pair for unit in units for pair in unit):
        level = int(block[0]) >> scan.shift
        if scan.first == 0 and scan.refines:
            tokens.append(str(level & 1))
        elif scan.first == 0:
            size, bits = _field(level - levels.get(c, 0))
            tokens += [((0, c), size), bits]
            levels[c] = level
        band = block[max(scan.first, 1) : scan.last + 1]
        coded, rest = _band((np.sign(band) * (abs(band) >> scan.shift)).tolist(), scan.refines, c)
        if coded:
            end_band(c)
        tokens += coded
        ended += [] if rest is None else [rest]
        if scan.first == 0:
            end_band(c)
    end_band(scan.components[0])
    return tokens


def _band(values, refines, c):
    """Its tokens up to the last new value, and the bits after an end of band if it needs one."""
    new = [k for k, value in enumerate(values) if (abs(value) == 1 if refines else value)]
    end = new[-1] + 1 if new else 0
    tokens, run, corrections = [], 0, ""
    for k, value in enumerate(values[:end]):
        if value and k not in new:
            corrections += str(value & 1)
        elif value or run == 15:
            size, bits = _field(value)
            tokens += [((1, c), run << 4 | size), bits, corrections]
            run, corrections = 0, ""
        else:
            run += 1
    rest = "".join(str(value & 1) for value in values[end:] if value)
    return tokens, rest if end < len(values) else None


def _coded(scan, segments, random):
    used = sorted({token for tokens in segments for token in tokens if isinstance(token, tuple)})
    codes, head = {}, b""
    for table in sorted({table for table, _ in used}):
        symbols = random.permutation([symbol for own, symbol in used if own == table]).tolist()
        lengths = np.sort(random.choice(LENGTHS[: 8 * len(symbols)], len(symbols), replace=False))
        code = 0
        for symbol, length in zip(symbols, lengths.tolist(), strict=True):
            codes[table, symbol] = f"{code:016b}"[:length]
            code += 1 << (16 - length)
        counts = np.bincount(lengths, minlength=17)[1:]
        head += marker(0xC4, [table[0] << 4 | table[1], *counts, *symbols])
    members = [byte for c in scan.components for byte in (c + 1, c << 4 | c)]
    band = scan.first, scan.last, (scan.shift + 1) * scan.refines << 4 | scan.shift
    head += marker(0xDD, struct.pack(">H", scan.restart))
    head += marker(0xDA, [len(scan.components), *members, *band])
    for number, tokens in enumerate(segments):
        bits = "".join(codes.get(token, token) for token in tokens)
        bits += "1" * (-len(bits) % 8)
        head += bytes([0xFF, 0xD0 + (number - 1) % 8]) if number else b""
        head += int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")
    return head


def with_many_scans(file, count):
    """Repeats a progressive file's last scan until it has this many."""
    last = file[file.rindex(b"\xff\xda") : -2]
    return file[:-2] + last * (count - file.count(b"\xff\xda")) + file[-2:]
