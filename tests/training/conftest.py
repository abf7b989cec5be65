import pytest


@pytest.fixture(autouse=True)
def keep_bytecode(monkeypatch, tmp_path_factory):
    """Compiling PyTorch anew in every process would take most of these tests' time."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
