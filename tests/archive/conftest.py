"""Fixtures for an S3 server, which they start on the loopback interface."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

import fsspec
import pytest
import s3fs

KEY, SECRET = "dummy-key", "dummy-secret"


def wait_until_ready(server, endpoint):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), direct.open(f"{endpoint}/minio/health/cluster", None, 5):
            return
        time.sleep(0.05)
    pytest.fail(f"minio did not start: exit code {server.poll()}")


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    minio = shutil.which("minio", path=Path(sys.executable).parent) or shutil.which("minio")
    if minio is None:
        pytest.skip("the minio server is not installed")
    folder = tmp_path_factory.mktemp("minio")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [minio, "server", "--quiet", "--address", address, folder / "data"]
    options = {"endpoint_url": f"http://{address}", "key": KEY, "secret": SECRET}
    with subprocess.Popen(command, env=settings) as server, pytest.MonkeyPatch.context() as patch:
        try:
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
                patch.delenv(name)
            patch.setitem(fsspec.config.conf, "s3", options)
            wait_until_ready(server, options["endpoint_url"])
            yield s3fs.S3FileSystem(**options)
        finally:
            server.kill()


@pytest.fixture
def bucket(s3):
    name = uuid.uuid4().hex
    s3.mkdir(name)
    return f"s3://{name}"
