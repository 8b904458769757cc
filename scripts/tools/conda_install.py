"""Install conda-forge packages into a prefix, with no conda on the machine.

Usage: conda_install.py [--no-deps] PREFIX PACKAGE_CACHE SPEC...
"""

import argparse
import asyncio
import os
import sys
from pathlib import Path

import rattler

CHANNELS = ["conda-forge"]


async def newest_build(gateway: rattler.Gateway, spec: str) -> rattler.RepoDataRecord:
    found = await gateway.query(CHANNELS, ["linux-64", "noarch"], [spec], recursive=False)
    return max(record for platform in found for record in platform)


async def install(prefix: Path, cache: Path, specs: list[str], no_deps: bool) -> None:
    gateway = rattler.Gateway(cache_dir=cache / "index")
    if no_deps:
        records = [await newest_build(gateway, spec) for spec in specs]
    else:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(CHANNELS, specs, gateway=gateway, virtual_packages=machine)
    await rattler.install(records, prefix, cache_dir=cache, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--no-deps", action="store_true")
    parser.add_argument("prefix", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("specs", nargs="+")
    asyncio.run(install(**vars(parser.parse_args())))
    # rattler's worker threads can crash an orderly interpreter shutdown.
    os._exit(0)
