"""The emulator's table of instructions, against the host's processor."""

import re

import pytest
from emulator.node import GPUS, amd_node
from support import run


@pytest.fixture(scope="module")
def arithmetic(build_program):
    return build_program("arithmetic", *GPUS)


@pytest.mark.parametrize("arch", GPUS)
def test_compiled_expressions_give_what_they_give_on_the_host(arithmetic, arch):
    said = run(arithmetic, env=amd_node(arch)).stdout
    assert re.fullmatch(r"compared \d{6,}\n", said), said
