"""Pack what has been built, and the scripts in tests/gpu/bundle, for a machine with a GPU.

Usage: pack.py BUNDLE.tar.gz
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx_cases
import onnx_corpus
from harness import BUILD, DIGITS, GCONV, ROOT, gconv

LIMIT = 40 << 20
PROGRAMS = GCONV, BUILD / "tests/bin/operator_table", BUILD / "tests/bin/run_cases"
# Any Linux has these.
SYSTEM = re.compile(r"lib(c|m|dl|pthread|rt|gcc_s|stdc\+\+)\.so")
REFUSED = 4


def output_of(*command):
    return subprocess.check_output(command, text=True, cwd=ROOT).strip()


def add_binary(source, target, libraries):
    """Copy it with the libraries that it needs, and have it look for them nowhere else."""
    sdk = output_of(sys.executable, "scripts/tools/provision.py", "sdk")
    target.parent.mkdir(exist_ok=True)
    output_of("strip", "--strip-unneeded", "-o", target, source)
    output_of(f"{sdk}/conda/bin/patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", target)
    for name, path in re.findall(r"(\S+) => (/\S+)", output_of("ldd", source)):
        if not SYSTEM.match(name):
            shutil.copyfile(path, libraries / name)


def add_cases(cases):
    """Every case that gconv does not refuse on the CPU."""
    for model in onnx_corpus.models():
        shutil.copytree(model.parent, cases / f"{model.parents[1].name}.{model.parent.name}")
    for name in onnx_cases.CASES:
        onnx_cases.write_case(name, cases / f"awkward.{name}")
    shutil.copytree(DIGITS, cases / "digits", ignore=shutil.ignore_patterns("*.py"))

    def drop_if_refused(case):
        inputs = next(filter(Path.exists, (case / "inputs.safetensors", case / "test_data_set_0")))
        command = "run", case / "model.onnx", "--inputs", inputs, "--threads", 1
        if gconv(*command, code=None).returncode == REFUSED:
            shutil.rmtree(case)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(drop_if_refused, list(cases.iterdir())))


def pack(archive):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "gpu-check"
        sources = shutil.ignore_patterns("__pycache__", "*.so")
        shutil.copytree(Path(__file__).with_name("bundle"), folder, ignore=sources)
        shutil.copytree(ROOT / "python/gconv", folder / "gconv", ignore=sources)
        shutil.copytree(BUILD / "python/gconv.dist-info", folder / "gconv.dist-info")
        (libraries := folder / "lib").mkdir()
        for program in PROGRAMS:
            add_binary(program, folder / "bin" / program.name, libraries)
        for extension in (BUILD / "python/gconv").glob("_native.*.so"):
            add_binary(extension, folder / "gconv" / extension.name, libraries)
        add_cases(folder / "cases")
        commit = output_of("git", "describe", "--always", "--dirty", "--abbrev=12")
        (folder / "COMMIT").write_text(commit)
        with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
            tar.add(folder, folder.name)
    size = Path(archive).stat().st_size
    if size >= LIMIT:
        sys.exit(f"{archive} has {size >> 20} MiB, and the limit is {LIMIT >> 20}")
    return size


if __name__ == "__main__":
    path = Path(sys.argv[1])
    print(f"Packed {path}, {pack(path) / 2**20:.1f} MiB. On the machine with the GPU, run:")
    print(f"  tar xf {path.name} && python3 gpu-check/check.py")
