"""Runs fuzz_entropy.c, and with it all of the package's C but the binding, under sanitizers."""

import shutil
import subprocess
from pathlib import Path

import pytest
from conformance.reference_range_decoder import RangeDecoder

SOURCES = Path(__file__).parents[2] / "csrc"
VECTOR = "5a5f60117732"


@pytest.fixture(scope="module")
def fuzz(tmp_path_factory):
    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    program = tmp_path_factory.mktemp("fuzz") / "fuzz_entropy"
    flags = "-std=c99 -pedantic -Wall -Wextra -Werror -O1 -g"
    flags += " -fsanitize=address,undefined -fno-sanitize-recover=all"
    files = [
        Path(__file__).with_name("fuzz_entropy.c"),
        SOURCES / "core" / "range_coder.c",
        *SOURCES.glob("*/*_model.c"),
    ]
    subprocess.run(
        ["gcc", *flags.split(), "-I", SOURCES / "core", "-I", SOURCES / "python", *files, "-o", program],
        check=True,
    )
    return lambda part, rounds: subprocess.run(
        [program, part, str(rounds)], capture_output=True, text=True, timeout=300
    )


@pytest.mark.parametrize(
    ("part", "rounds"), [("coder", 3000), ("mel", 700), ("digest", 2000), ("twostage", 2000)]
)
def test_random_damaged_and_cut_streams_cause_no_fault(fuzz, part, rounds):
    result = fuzz(part, rounds)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_encoder_writes_the_documented_vector(fuzz):
    assert fuzz("vector", 1).stdout == VECTOR


@pytest.mark.parametrize(("stream", "whole"), [(VECTOR, True), (VECTOR[:-2], False)])
def test_a_decoder_written_from_the_docs_reads_the_vector_and_notices_a_cut(stream, whole):
    decoder, context = RangeDecoder(bytes.fromhex(stream)), [16384, 0]
    assert (decoder.bits(12), decoder.bit(32000), decoder.bit(100)) == (0x5A5, 1, 0)
    assert ([decoder.adaptive(context) for _ in range(24)] == [0, 0, 0, 0, 0, 1] * 4) == whole
    assert decoder.ended != whole
