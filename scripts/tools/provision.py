"""Install what gconv is built, tested and linted with, and print where it is.

Usage: provision.py COMPONENT

Each component lives in the user's cache, in a folder named after its recipe, so checkouts share
it and a changed recipe installs afresh. Nothing outside that cache is touched.
"""

import argparse
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RECIPES = ROOT / "scripts" / "dependencies"
CACHE = Path(os.environ["GCONV_BUILD_CACHE"])
BUNDLED = {
    "cli11",
    "dlpack",
    "flatbuffers",
    "fmt",
    "libopenssl-static",
    "libprotobuf",
    "nlohmann_json",
    "xxhash",
    "zlib",
    "zstd-static",
}


def run(*command: str | Path, path: Path | None = None) -> None:
    """Run a command with its output on standard error; `path` becomes its PYTHONPATH."""
    environment = {**os.environ, "PIP_ROOT_USER_ACTION": "ignore", "PYTHONPATH": str(path or "")}
    subprocess.run(command, check=True, stdout=sys.stderr, env=environment)


def packages(recipe: str) -> list[str]:
    lines = (RECIPES / recipe).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def cached(name: str, inputs: Sequence[Path], install: Callable[[Path], None]) -> Path:
    """Return the component's folder, installing it unless an earlier run finished doing so."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    folder = CACHE / f"{name}-{digest[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".ready").exists():
            print(f"Installing {name} into {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            (folder / ".ready").touch()
    return folder


def pip_install(python: str | Path, *arguments: str | Path) -> None:
    run(python, "-m", "pip", "install", "--quiet", "--no-cache-dir", *arguments)


def install_bootstrap(folder: Path) -> None:
    """Install the conda client, and ONNX's wheel for the C++ sources inside it."""
    python: str | Path = sys.executable
    if subprocess.run(
        [python, "-m", "pip", "--version"], capture_output=True, check=False
    ).returncode:
        run(python, "-m", "venv", folder / "venv")
        python = folder / "venv" / "bin" / "python"
    pip_install(python, "--no-deps", "--target", folder / "site", *packages("bootstrap.txt"))


def bootstrap() -> Path:
    return cached("bootstrap", [RECIPES / "bootstrap.txt"], install_bootstrap) / "site"


def conda_install(prefix: Path, *arguments: str) -> None:
    script, cache = Path(__file__).with_name("conda_install.py"), CACHE / "packages"
    run(sys.executable, script, prefix, cache, *arguments, path=bootstrap())


def collect_licences(conda: Path, folder: Path) -> None:
    """Copy the licence texts of the libraries that end up inside gconv."""
    for record in (conda / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if package["name"] in BUNDLED:
            texts = Path(package["extracted_package_dir"]) / "info" / "licenses"
            shutil.copytree(texts, folder / package["name"])
    shutil.copytree(next(bootstrap().glob("onnx-*.dist-info")) / "licenses", folder / "onnx")


def install_sdk(folder: Path, *cmake_options: str) -> None:
    conda = folder / "conda"
    conda_install(conda, *packages("sdk.txt"))
    conda_install(folder / "cuda", *packages("cuda-headers.txt"), "--no-deps")
    build = folder / "build"
    run(
        *("cmake", "-S", ROOT / "cmake" / "sdk", "-B", build, "-G", "Ninja"),
        f"-DCMAKE_MAKE_PROGRAM={conda / 'bin' / 'ninja'}",
        f"-DCMAKE_INSTALL_PREFIX={folder}",
        f"-DCONDA={conda}",
        f"-DCUDA={folder / 'cuda'}",
        f"-DONNX_SITE={bootstrap()}",
        f"-DPYTHON={sys.executable}",
        *cmake_options,
    )
    run("cmake", "--build", build, "--target", "install", "--parallel", str(os.cpu_count() or 1))
    shutil.rmtree(build)
    collect_licences(conda, folder / "share" / "licences")


def sdk_inputs() -> list[Path]:
    recipes = [RECIPES / name for name in ("sdk.txt", "cuda-headers.txt", "bootstrap.txt")]
    return [*recipes, *sorted((ROOT / "cmake" / "sdk").iterdir())]


def sdk() -> Path:
    return cached("sdk", sdk_inputs(), install_sdk)


def install_manylinux(folder: Path) -> None:
    """Install the wheels' compiler as bin/c++, in an SDK that it has built."""
    toolchain = folder / "toolchain"
    conda_install(toolchain, *packages("manylinux.txt"))
    # conda's specs would put the toolchain's own libraries on every program's rpath.
    for specs in toolchain.glob("lib/gcc/*/*/specs"):
        specs.unlink()
    compiler = toolchain / "bin" / "x86_64-conda-linux-gnu-c++"
    install_sdk(folder, f"-DCMAKE_CXX_COMPILER={compiler}")
    (folder / "bin" / "c++").symlink_to(compiler)


def manylinux() -> Path:
    return cached("manylinux", [RECIPES / "manylinux.txt", *sdk_inputs()], install_manylinux)


def install_packaging(folder: Path) -> None:
    for spec in packages("packaging.txt"):
        prefix = folder / spec.replace("=", "")
        conda_install(prefix, spec, "pip")
        pip_install(prefix / "bin" / "python", *packages("packaging-pypi.txt"))


def packaging() -> Path:
    recipes = "packaging.txt", "packaging-pypi.txt"
    return cached("packaging", [RECIPES / name for name in recipes], install_packaging)


def python_with(name: str) -> Path:
    """A Python from one recipe of conda-forge's packages, with another of PyPI's on top."""
    conda, pypi = f"{name}.txt", f"{name}-pypi.txt"

    def install(folder: Path) -> None:
        conda_install(folder, *packages(conda))
        pip_install(folder / "bin" / "python", *packages(pypi))

    return cached(name, [RECIPES / conda, RECIPES / pypi], install)


def python() -> Path:
    return python_with("python")


def install_benchmarks(folder: Path) -> None:
    pip_install(
        python() / "bin" / "python", "--no-deps", "--target", folder, *packages("benchmarks.txt")
    )


def benchmarks() -> Path:
    return cached(
        "benchmarks", [RECIPES / "benchmarks.txt", RECIPES / "python.txt"], install_benchmarks
    )


def install_browser(folder: Path) -> None:
    conda_install(folder, *packages("browser.txt"))
    interpreter = python() / "bin" / "python"
    pip_install(interpreter, "--target", folder / "driver", *packages("browser-pypi.txt"))
    pip_install(interpreter, "--no-deps", "--target", folder / "viewer", *packages("viewer.txt"))


def browser() -> Path:
    recipes = "browser.txt", "browser-pypi.txt", "viewer.txt", "python.txt"
    return cached("browser", [RECIPES / name for name in recipes], install_browser)


def from_conda(name: str) -> Path:
    recipe = f"{name}.txt"
    return cached(name, [RECIPES / recipe], lambda folder: conda_install(folder, *packages(recipe)))


COMPONENTS: dict[str, Callable[[], Path]] = {
    "sdk": sdk,
    "python": python,
    "benchmarks": benchmarks,
    "browser": browser,
    "sharing": partial(python_with, "sharing"),
    "manylinux": manylinux,
    "packaging": packaging,
    **{name: partial(from_conda, name) for name in ("actionlint", "llvm", "newest", "peers")},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("component", choices=COMPONENTS)
    try:
        print(COMPONENTS[parser.parse_args().component]())
    except subprocess.CalledProcessError as error:
        sys.exit(f"Setting up failed; it is safe to run again. The failing command:\n  {error}")


if __name__ == "__main__":
    main()
