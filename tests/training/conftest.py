import pytest


@pytest.fixture(autouse=True)
def _always_keep_bytecode(keep_bytecode):
    pass
