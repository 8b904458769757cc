import sys

import pytest
import torch


@pytest.fixture
def light_python(monkeypatch):
    """On tiny models, cached bytecode and PyTorch's threads cost far more than they save."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
