"""A difference keeps its base, whatever then happens to the base's name."""

import os
import shutil
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, GCONV, gconv
from safetensors.numpy import load_file, save_file

HIDDEN = ".gconv-bases"
FAULTS = {"LD_PRELOAD": str(BUILD / "tests" / "bin" / "libfaults.so")}
NO_LINKS = {**FAULTS, "FAULT_LACKS": "links"}


@pytest.fixture(autouse=True)
def steps(tmp_path, monkeypatch):
    """The weights of each step, in the parent of the working folder."""
    for step in range(8):
        save_file({"w": weights(step)}, tmp_path / f"{step}.safetensors")
    (tmp_path / "run").mkdir()
    monkeypatch.chdir(tmp_path / "run")


def weights(step):
    return np.arange(3000, dtype="f4") // 100 + np.float32(step)


def arguments(step, path, base=None):
    return ["convert", f"../{step}.safetensors", path, *(["--base", base] if base else [])]


def save(step, path, base=None, **options):
    Path(path).parent.mkdir(exist_ok=True)
    return gconv(*arguments(step, path, base), **options)


def assert_holds(path, step):
    gconv("convert", path, "../read.safetensors")
    np.testing.assert_array_equal(load_file("../read.safetensors")["w"], weights(step))


def listing():
    return sorted(path.name for path in Path().iterdir())


def links():
    return list(Path(HIDDEN).glob("*"))


@pytest.mark.parametrize("fate", ["deleted", "renamed", "saved over"])
def test_a_chain_outlives_the_names_of_its_bases(fate):
    save(0, "0.gmod")
    save(1, "1.gmod", "0.gmod")
    save(2, "2.gmod", "1.gmod")
    assert {link.stat().st_ino for link in links()} == {
        Path(f"{i}.gmod").stat().st_ino for i in (0, 1)
    }
    for name in ("0.gmod", "1.gmod"):
        if fate == "saved over":
            save(7, name)
        elif fate == "renamed":
            Path(name).rename(f"{name}.old")
        else:
            Path(name).unlink()
    assert_holds("2.gmod", 2)


def test_a_ring_of_differences():
    names = ["a.gmod", "b.gmod"]
    save(0, names[0])
    for step in range(1, 6):
        save(step, names[step % 2], names[1 - step % 2])
        assert_holds(names[step % 2], step)
        assert_holds(names[1 - step % 2], step - 1)
    save(6, "a.gmod")
    assert_holds("b.gmod", 5)
    save(7, "b.gmod")
    assert listing() == names


def test_steps_that_change_nothing():
    save(0, "0.gmod")
    for step in (1, 2, 3):
        save(0, f"{step}.gmod", f"{step - 1}.gmod")
        Path(f"{step - 1}.gmod").unlink()
    assert_holds("3.gmod", 0)


def test_each_folder_stands_alone():
    save(0, "s0/m.gmod")
    save(1, "s1/m.gmod", "s0/m.gmod")
    save(2, "s2/m.gmod", "s1/m.gmod")
    shutil.copytree("s2", "copy")
    for folder in ("s0", "s1", "s2"):
        shutil.rmtree(folder)
    Path("best.gmod").symlink_to("copy/m.gmod")
    assert_holds("best.gmod", 2)


@pytest.mark.parametrize("env", [{}, NO_LINKS])
def test_a_link_that_moves_on(env):
    save(0, "0.gmod")
    for step in (1, 2):
        Path("latest.gmod").unlink(missing_ok=True)
        Path("latest.gmod").symlink_to(f"{step - 1}.gmod")
        save(step, f"{step}.gmod", "latest.gmod", env=env)
    shutil.rmtree(HIDDEN, ignore_errors=True)  # The visible files are enough.
    assert_holds("2.gmod", 2)


def test_a_link_stays_while_any_archive_needs_it():
    save(0, "0.gmod")
    save(1, "1.gmod", "0.gmod")
    Path("0.gmod").unlink()
    Path("1.gmod").rename("kept.bak")
    save(2, "2.gmod")
    assert_holds("kept.bak", 1)
    whole = Path("kept.bak").read_bytes()
    Path("kept.bak").write_bytes(whole[:100])  # As while it is being copied.
    save(3, "2.gmod")
    assert len(links()) == 1
    Path("kept.bak").unlink()
    save(4, "2.gmod")
    assert listing() == ["2.gmod"]


@pytest.mark.parametrize("env", [{}, NO_LINKS])
def test_saving_over_the_base_of_a_difference_that_has_no_link(env):
    save(0, "0.gmod")
    save(1, "1.gmod", "0.gmod")
    save(2, "2.gmod", "1.gmod")
    shutil.rmtree(HIDDEN)
    for name in ("1.gmod", "0.gmod"):
        result = save(7, name, env=env, code=2 if env else 0)
        assert not env or "it is a base" in result.stderr
        assert_holds("2.gmod", 2)


@pytest.mark.parametrize("env", [{}, NO_LINKS])
def test_compressing_a_base_frees_the_old_file(env):
    save(0, "0.gmod")
    save(1, "1.gmod", "0.gmod", env=env)
    gconv("convert", "0.gmod", "0.gmod", "--compress", env=env)
    assert [link.samefile("0.gmod") for link in links()] == ([] if env else [True])
    assert_holds("1.gmod", 1)


def test_without_links_a_base_must_be_where_readers_look():
    save(0, "other/0.gmod")
    message = save(1, "1.gmod", "other/0.gmod", env=NO_LINKS, code=2).stderr
    assert "would not find its base" in message and listing() == ["other"]
    on_path = {"GMOD_BASE_PATH": "other"}
    save(1, "1.gmod", "other/0.gmod", env=NO_LINKS | on_path)
    gconv("verify", "1.gmod", env=on_path)
    save(1, "other/1.gmod", "other/0.gmod", env=NO_LINKS)
    assert "it is a base" in save(2, "other/0.gmod", "other/1.gmod", env=NO_LINKS, code=2).stderr
    assert_holds("other/1.gmod", 1)


def test_a_base_that_is_changed_in_place_is_named():
    save(0, "0.gmod")
    save(1, "1.gmod", "0.gmod")
    save(2, "2.gmod")
    shutil.copyfile("2.gmod", "0.gmod")
    message = gconv("verify", "1.gmod", code=3).stderr
    assert "0.gmod is the wrong base" in message and "changed in place" in message
    save(0, "0.gmod")
    assert_holds("1.gmod", 1)


def test_a_base_in_a_private_folder_stays_private():
    Path.cwd().chmod(0o755)
    save(0, "open/0.gmod")
    save(1, "secret/1.gmod")
    Path("open").chmod(0o755)
    Path("secret").chmod(0o700)
    save(2, "2.gmod", "open/0.gmod")
    assert stat.S_IMODE(Path(HIDDEN).stat().st_mode) == 0o755
    save(3, "3.gmod", "secret/1.gmod")
    assert stat.S_IMODE(Path(HIDDEN).stat().st_mode) == 0o700


@pytest.mark.parametrize("fault", ["error", "stop", str(signal.SIGKILL.value)])
def test_a_fault_or_a_second_writer_at_each_moment(fault):
    def prepare():
        shutil.rmtree(HIDDEN, ignore_errors=True)
        Path("1.gmod").unlink(missing_ok=True)
        save(0, "other/0.gmod")

    prepare()
    count = save(1, "1.gmod", "other/0.gmod", env=FAULTS).stderr.count("@")
    for at in range(1, count + 1):
        prepare()
        env = {**os.environ, **FAULTS, "FAULT": fault, "FAULT_AT": str(at)}
        command = [GCONV, *arguments(1, "1.gmod", "other/0.gmod")]
        with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as first:
            os.waitid(os.P_PID, first.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            try:
                save(2, "2.gmod")  # This removes the links that it takes for unused.
            finally:
                first.send_signal(signal.SIGCONT)
        Path("other/0.gmod").unlink()
        assert first.returncode == 0 or fault != "stop"
        if first.returncode == 0 or Path("1.gmod").exists():
            assert_holds("1.gmod", 1)
        else:
            assert links() == []


def test_many_writers_in_one_folder():
    def work(name):
        for step in range(1, 6):
            save(step - 1, f"{name}/base.gmod")
            save(step, f"{name}.gmod", f"{name}/base.gmod")
            Path(f"{name}/base.gmod").unlink()
            gconv("verify", f"{name}.gmod")

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, "abcd"))
    save(0, "last.gmod")
    assert len(links()) == 1
