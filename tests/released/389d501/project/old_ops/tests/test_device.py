def test_device(device):
    assert device in ("cpu", "gpu")
