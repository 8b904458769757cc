import pytest
from harness import ROOT
from installed import run


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """The folder that scripts/wheels fills. Its builds are not told of a CUDA toolkit."""
    folder = tmp_path_factory.mktemp("dist")
    run("env", "-u", "CUDA_HOME", "-u", "CUDA_PATH", ROOT / "scripts/wheels", folder)
    return folder


@pytest.fixture(scope="session")
def wheel(dist):
    """The one for Python 3.12 and later."""
    (path,) = dist.glob("gconv-*-cp312-abi3-*.whl")
    return path
