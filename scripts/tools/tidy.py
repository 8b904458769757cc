"""Run clang-tidy on the translation units that hold the given sources.

Usage: tidy.py CLANG_TIDY NINJA SOURCE...

A unit that passed is skipped until its key changes. The key covers the tool, its configuration, the
compile command and every file that the build saw the unit include, so the build must be up to date.
"""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONFIG = ROOT / ".clang-tidy"
BUILD = Path(os.environ["GCONV_BUILD_DIR"])
PASSED = Path(os.environ["GCONV_BUILD_CACHE"]) / "tidy"


@functools.cache
def file_digest(name: str) -> bytes:
    return hashlib.sha256((BUILD / name).read_bytes()).digest()


def included_files(ninja: str) -> dict[Path, list[str]]:
    """Map each compiled source to the files that went into it, from Ninja's log."""
    log = subprocess.check_output([ninja, "-C", BUILD, "-t", "deps"], text=True)
    blocks = ([line.strip() for line in block.splitlines()[1:]] for block in log.split("\n\n"))
    return {(BUILD / files[0]).resolve(): files for files in blocks if files}


def main() -> None:
    tidy, ninja, *names = sys.argv[1:]
    includes = included_files(ninja)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    unit_of = {
        (BUILD / name).resolve(): unit
        for unit in commands.keys() & includes.keys()
        for name in includes[unit]
        if name.endswith(".cc")
    }
    sources = [Path(name).resolve() for name in names]
    units = sorted({unit_of.get(source, source) for source in sources})
    PASSED.mkdir(parents=True, exist_ok=True)

    def check(source: Path) -> bool:
        command = commands.get(source, "").replace(str(BUILD), "").replace(str(ROOT), "")
        key = hashlib.sha256(f"{tidy} {command}".encode())
        for name in [str(CONFIG), *includes.get(source, [str(source)])]:
            key.update(file_digest(name))
        stamp = PASSED / key.hexdigest()
        if stamp.exists():
            return True
        options = [f"--config-file={CONFIG}", "--extra-arg=-Wno-unknown-warning-option"]
        result = subprocess.run(
            [tidy, "--quiet", "-p", BUILD, *options, source],
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check, units))
    print(f"clang-tidy: {sum(results)} of {len(results)} translation units are clean")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
