"""The emulator stops at a small program's faults, and lets the last valid case pass."""

from signal import SIGABRT

import pytest
from emulator.node import amd_node
from support import run


@pytest.fixture(scope="module")
def faults(build_program):
    program, node = build_program("faults", "gfx942"), amd_node("gfx942")
    return lambda fault, number=0, status=0, **settings: run(
        program, fault, str(number), env=node | settings, status=status
    )


@pytest.mark.parametrize(
    ("fault", "valid", "invalid", "message"),
    [
        ("global", 15, 16, "out of bounds: 4 bytes at offset 64 of an allocation of 64"),
        ("global", 0, -1, "out of bounds: 4 bytes at offset -4 of an allocation of 64"),
        ("scalar", 15, 16, "out of bounds: 4 bytes at offset 64 of an allocation of 64"),
        ("lds", 15, 16, "out of bounds: 4 bytes at offset 64 of LDS, which has 64"),
        ("scratch", 15, 20, "out of bounds: 4 bytes at offset 80 of scratch"),
        ("copy", 64, 65, "out of bounds: 65 bytes at offset 0 of an allocation of 64"),
        ("unknown", 0, 1, "unknown instruction s_sendmsghalt"),
        ("unknown", 0, 2, "unknown modifier clamp\n  at v_mad_u32_u24 v0, v0, v0, v0 clamp"),
        ("block", 1024, 1025, "refused: a block has 1025 threads, and the kernel allows 1024"),
        ("bounds", 128, 129, "refused: a block has 129 threads, and the kernel allows 128"),
        ("grid", 1, 0, "refused: it has no threads"),
        ("grid", 1, 1 << 22, "refused: the grid has 2^32 threads or more along x"),
        ("lds-size", 65472, 65473, "refused: a block needs 65537 bytes of LDS"),
    ],
)
def test_it_stops_where_a_program_goes_too_far(faults, fault, valid, invalid, message):
    faults(fault, valid)
    assert message in faults(fault, invalid, -SIGABRT).stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [("host", "is not an address that the device can reach"), ("freed", "memory that was freed")],
)
def test_it_stops_at_a_wrong_pointer_and_names_the_kernel(faults, fault, message):
    said = faults(fault, status=-SIGABRT).stderr
    assert message in said
    assert "in Global(int*, int)" in said


def test_it_stops_without_code_for_its_architecture(faults):
    said = faults("global", status=-SIGABRT, HIP_EMULATOR_ARCH="gfx950").stderr
    assert "there is no code for gfx950, only for gfx942" in said


@pytest.mark.parametrize("place", ["global", "lds", "scratch", "register"])
def test_what_nothing_wrote_is_poison(faults, place):
    assert faults(place, 3).stdout.split()[0] == "cdcdcdcd"


def test_the_seed_decides_the_order_of_blocks_and_waves(faults):
    def order(seed):
        words = faults("order", HIP_EMULATOR_SEED=str(seed)).stdout.split()
        return [divmod(int(word, 16), 4) for word in words[1:13]]

    orders = [order(seed) for seed in range(4)]
    assert order(0) == orders[0]
    assert all(len(set(one)) == 12 for one in orders)
    first_blocks, first_waves = zip(*(one[0] for one in orders), strict=True)
    assert len(set(first_blocks)) > 1
    assert len(set(first_waves)) > 1
