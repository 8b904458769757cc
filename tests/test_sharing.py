"""The guide's snippets that sign an archive and carry it in a registry, with the real tools."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import DIGITS, GCONV, gconv, provision
from manual import follow, guide_sections, run_shell

pytestmark = pytest.mark.full

SIGN = guide_sections()["Sign an archive"]
CARRY = guide_sections()["Carry an archive in an OCI registry"]


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """That of a user in a folder with the guide's archive, and with no proxy or credentials."""
    monkeypatch.chdir(tmp_path)
    gconv("convert", DIGITS / "model.onnx", "standalone.gmod", "--compress")
    folders = provision("sharing") / "bin", GCONV.parent
    return {"PATH": os.pathsep.join(map(str, folders)), "HOME": str(tmp_path)}


@pytest.fixture
def registry(environment):
    command = ["crane", "registry", "serve", "--address", "127.0.0.1:0"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            (port,) = re.findall(r"serving on port (\d+)", server.stderr.readline())
            yield f"localhost:{port}"
        finally:
            server.kill()


def test_a_signature_holds_only_for_the_signed_archive(environment):
    follow(SIGN, lambda _: environment)
    _, verification = SIGN[-1]
    # This one is intact, and differs only in how it is stored.
    gconv("convert", DIGITS / "model.onnx", "standalone.gmod")
    with pytest.raises(AssertionError, match="Verification failed"):
        run_shell(verification, environment)


def test_an_archive_and_its_signature_come_back_from_a_registry(environment, registry):
    follow([*SIGN, *CARRY], lambda _: environment | {"REGISTRY": registry})
    assert Path("pulled/standalone.gmod").read_bytes() == Path("standalone.gmod").read_bytes()
    shutil.copy("key.pub", "pulled")
    _, verification = SIGN[-1]
    run_shell(f"cd pulled\n{verification}", environment)
