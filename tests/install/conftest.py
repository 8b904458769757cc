import pytest
from harness import ROOT
from installed import PIP, STRICT, new_environment, run


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Its build cannot find the machine's CUDA toolkit."""
    folder = tmp_path_factory.mktemp("wheel")
    hidden = "--config-settings", "cmake.define.CMAKE_IGNORE_PREFIX_PATH=/usr/local/cuda"
    options = *STRICT, *hidden, "--no-deps", "--wheel-dir", folder
    run(
        "env",
        "-u",
        "CUDA_HOME",
        "-u",
        "CUDA_PATH",
        new_environment(folder),
        *PIP,
        "wheel",
        *options,
        ROOT,
    )
    return next(folder.glob("gconv-*.whl"))
