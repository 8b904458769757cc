"""`cmake --install` and CPack each give a copy that works wherever it is moved to."""

import shutil

import pytest
from harness import BUILD, DIGITS, ROOT
from installed import assert_self_contained, run, run_main_job


@pytest.fixture(scope="module", params=["cmake --install", "cpack"])
def prefix(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cmake")
    if request.param == "cpack":
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder / "packed")
        (archive,) = (folder / "packed").glob("gconv-*.tar.gz")
        shutil.unpack_archive(archive, folder, filter="data")
    else:
        run("cmake", "--install", BUILD, "--prefix", folder / "gconv-installed")
    (installed,) = folder.glob("gconv-*")
    return installed.rename(folder / "moved here")


def test_the_command_runs_the_main_job(prefix, tmp_path):
    run_main_job(prefix / "bin/gconv", tmp_path)


def test_it_needs_nothing_of_the_build(prefix):
    for program in prefix / "bin/gconv", *prefix.glob("lib*/libgconv.so"):
        assert_self_contained(program, prefix)


def test_it_carries_its_licences(prefix):
    documents = prefix / "share/doc/gconv"
    assert (documents / "LICENSE").exists() and (documents / "NOTICE").exists()
    for name in "onnx", "libprotobuf", "zstd-static":
        assert list((documents / "licences" / name).iterdir())


def test_the_example_builds_and_runs_a_model(prefix, tmp_path):
    source = shutil.copytree(ROOT / "examples/run_model", tmp_path / "source")
    run("cmake", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    model, inputs = DIGITS / "model.onnx", DIGITS / "inputs.safetensors"
    printed = run(tmp_path / "run_model", model, inputs)
    assert printed.strip()
    assert run(prefix / "bin/gconv", "run", model, "--inputs", inputs).startswith(printed)
    run(tmp_path / "run_model", tmp_path / "absent.gmod", inputs, code=3)
