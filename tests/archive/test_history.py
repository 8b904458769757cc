"""Runs of differences: how they are stored, listed and pruned."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from documented_reader import Archive
from harness import BUILD
from harness import gconv as command
from package import gconv, raises

FAULTS = {"LD_PRELOAD": str(BUILD / "tests/bin/libfaults.so"), "FAULT_REMOVES": "1"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "run").mkdir()
    monkeypatch.chdir(tmp_path / "run")


def randn(count, seed):
    return torch.randn(count, generator=torch.Generator().manual_seed(seed))


def state(step, frozen=0):
    return {"w": randn(3000, 0) + randn(3000, step + 1) / 1000, "frozen": randn(frozen, 0)}


def save(step, name, base=None, frozen=0):
    base = None if base is None else f"{base}.gmod"
    gconv.save(state(step, frozen), f"{name}.gmod", base=base, metadata={"step": str(step)})


def save_run(steps, prefix="", after=None, frozen=0):
    for step in steps:
        save(step, f"{prefix}{step}", after, frozen)
        after = f"{prefix}{step}"


def assert_holds(name, step, frozen=0):
    loaded = gconv.load(f"{name}.gmod")
    assert all(torch.equal(loaded[key], value) for key, value in state(step, frozen).items())


def names():
    return [Path(entry["name"]).stem for entry in gconv.log(".")]


def bytes_used():
    files = (path.stat() for path in Path().rglob("*") if path.is_file() and path.suffix != ".tmp")
    return sum({each.st_ino: each.st_size for each in files}.values())


def size_alone(step, frozen=0):
    gconv.save(state(step, frozen), "../alone.gmod")
    return Path("../alone.gmod").stat().st_size


def test_the_log_follows_the_run_whatever_the_times():
    save_run(range(12))
    for step in range(12):
        os.utime(f"{step}.gmod", (1000 - step, 1000 - step))
    Path("notes.txt").touch()
    Path("latest.gmod").symlink_to("11.gmod")
    log = gconv.log(".")
    assert [entry["metadata"] for entry in log] == [{"step": str(step)} for step in range(12)]
    assert (log[0]["time"], log[1]["raw_bytes"]) == ("1970-01-01T00:16:40Z", 12_000)
    assert log[1]["stored_bytes"] < log[1]["file_bytes"] == Path("1.gmod").stat().st_size
    assert command("log", ".").stdout.splitlines()[2].split()[::2][:2] == ["1.gmod", "0.gmod"]


@pytest.mark.parametrize(("frozen", "base"), [(0, None), (100_000, "0.gmod")])
def test_a_chain_is_bounded_and_stays_one_run(frozen, base):
    save_run(range(23), frozen=frozen)
    log = gconv.log(".")
    assert (log[10]["base"], log[10]["previous"], log[11]["base"]) == (base, "9.gmod", "10.gmod")
    for step in range(23):
        assert_holds(step, step, frozen)
    gconv.prune(".", 2)
    assert names() == ["21", "22"]
    assert_holds(21, 21, frozen)
    assert_holds(22, 22, frozen)
    assert bytes_used() <= 2 * size_alone(22, frozen)


def test_pruning_after_each_save():
    for step in range(14):
        save(step, step, step - 1 if step else None)
        gconv.prune(".", 3)
        assert names() == [str(kept) for kept in range(max(step - 2, 0), step + 1)]
        assert bytes_used() <= 3 * size_alone(step) + 200
    for step in 11, 12, 13:
        assert_holds(step, step)


def test_a_dry_run_says_what_pruning_does():
    save_run(range(4))
    before = {path: path.read_bytes() for path in Path().rglob("*.gmod")}
    plan = gconv.prune(".", 2, dry_run=True)
    assert {path: path.read_bytes() for path in Path().rglob("*.gmod")} == before
    assert (plan["removed"], plan["rewritten"]) == (["0.gmod", "1.gmod"], ["2.gmod"])
    identity = gconv.verify("2.gmod")["content_id"]
    assert gconv.prune(".", 2) == plan
    assert gconv.verify("2.gmod")["content_id"] == identity
    nothing_to_do = {"kept": ["2.gmod", "3.gmod"], "rewritten": [], "forks": [], "removed": []}
    assert gconv.prune(".", 2) == nothing_to_do


def test_what_is_not_an_old_step_is_kept():
    save_run(range(7))
    save_run(range(10, 13), "other")
    save(20, "lone")
    Path("notes.txt").write_text("kept")
    shutil.copy("1.gmod", "copy.gmod")
    Path("2.gmod").rename("best.gmod")
    Path("pinned.gmod").symlink_to("4.gmod")
    gconv.prune(".", 1)
    expected = {"6": 6, "other12": 12, "lone": 20, "copy": 1, "best": 2, "4": 4}
    assert sorted(names()) == sorted(expected) and Path("notes.txt").exists()
    shutil.rmtree(".gconv-bases", ignore_errors=True)
    for name, step in expected.items():
        assert_holds(name, step)


def test_each_branch_keeps_its_newest():
    save_run(range(2))
    save_run(range(2, 5), "a", after=1)
    save(5, "b5", 1)
    gconv.prune(".", 1)
    assert sorted(names()) == ["1", "a4", "b5"]
    for name in names():
        assert_holds(name, int(name[-1]))


def test_steps_that_share_a_base_are_kept_and_the_report_says_why():
    save(0, 0)
    for step in range(1, 4):
        save(step, step, 0)
    assert command("prune", ".", "--keep", 1).stdout.splitlines() == [
        "0.gmod is a fork: several archives follow it, and each branch keeps its newest",
        "kept 4 of 4 archives",
    ]
    assert gconv.prune(".", 1)["forks"] == ["0.gmod"]

    before = bytes_used()
    size = Path("1.gmod").stat().st_size
    Path("1.gmod").unlink()
    assert bytes_used() == before - size
    assert_holds(2, 2)
    assert_holds(3, 3)


def test_a_base_in_another_folder_stays_shared():
    save(0, "../published")
    save(1, 1, "../published")
    assert gconv.prune(".", 1)["rewritten"] == []


def test_steps_that_only_links_hold_are_freed():
    for step in range(8):
        save(step, "ab"[step % 2], "ba"[step % 2] if step else None)
    gconv.prune(".", 2)
    assert_holds("a", 6)
    assert_holds("b", 7)
    assert bytes_used() <= 2 * size_alone(7)


@pytest.mark.parametrize("offset", [100, -10])
def test_nothing_is_removed_beside_a_damaged_step(offset):
    save_run(range(4))
    damaged = bytearray(Path("3.gmod").read_bytes())
    damaged[offset] ^= 1
    Path("3.gmod").write_bytes(damaged)
    with raises(3, "3.gmod"):
        gconv.prune(".", 2)
    assert sorted(names()) == ["0", "1", "2", "3"]


def test_bad_arguments():
    with raises(2, "at least 1"):
        gconv.prune(".", 0)
    with raises(3, "cannot list"):
        gconv.log("missing")


@pytest.mark.parametrize("lacks", ["", "links"])
@pytest.mark.parametrize("fault", ["error", "full", str(int(signal.SIGKILL))])
def test_a_fault_at_each_operation(fault, lacks):
    save_run(range(5))
    if lacks:
        shutil.rmtree(".gconv-bases")

    def attempt(at):
        subprocess.run(["cp", "-a", "../run", f"../{at}"], check=True)  # It keeps hard links.
        os.chdir(f"../{at}")
        settings = FAULTS | {"FAULT": fault, "FAULT_AT": str(at), "FAULT_LACKS": lacks}
        return command("prune", ".", "--keep", 2, env=settings, code=None)

    calls = attempt(10**6).stderr.split()
    assert {"@write", "@rename", "@remove"} <= set(calls)
    for at in range(1, len(calls) + 1):
        assert attempt(at).returncode in (0, 3, -signal.SIGKILL)
        for _ in range(2):
            assert_holds(3, 3)
            assert_holds(4, 4)
            gconv.prune(".", 2)
        assert names() == ["3", "4"]
        assert lacks or bytes_used() <= 2 * size_alone(4)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64])
def test_few_changes_are_stored_by_position(dtype):
    torch.manual_seed(0)
    before = torch.randint(-100, 100, [1_500_000], dtype=dtype)
    after = before.clone()
    after[torch.randint(len(after), [9000])] -= 3
    after[[0, 255, 511, -1]] += 1
    gconv.save({"w": before}, "0.gmod")
    gconv.save({"w": after}, "1.gmod", base="0.gmod")
    assert "sparse" in gconv.inspect("1.gmod")["features"]
    assert torch.equal(gconv.load("1.gmod")["w"], after)
    assert Archive(Path("1.gmod"), Path("..")).content_id() == gconv.verify("1.gmod")["content_id"]


def test_a_step_of_reinforcement_learning_is_small():
    torch.manual_seed(0)
    before = torch.randn(4_000_000).bfloat16()
    moves = (torch.rand(len(before)) < 0.01) * (2 * torch.randint(2, before.shape) - 1)
    after = (before.view(torch.int16) + moves.short()).view(torch.bfloat16)
    gconv.save({"w": before}, "0.gmod")
    gconv.save({"renamed": after}, "1.gmod", base="0.gmod")
    assert Path("1.gmod").stat().st_size <= 0.007 * after.nbytes
    assert torch.equal(gconv.load("1.gmod")["renamed"], after)


def test_a_save_in_the_background_has_the_state_of_its_call():
    weights, saves = torch.zeros(2_000_000), []
    for step in range(4):
        base = f"{step - 1}.gmod" if step else None
        saves.append(gconv.save({"w": weights}, f"{step}.gmod", base=base, background=True))
        weights += 1
    assert saves[-1].result() is None
    for step in range(4):
        assert gconv.load(f"{step}.gmod")["w"].eq(step).all()


def test_a_failure_in_the_background_is_reported_once():
    with raises(3, "missing"):
        gconv.save({}, "missing/a.gmod", background=True).result()
    gconv.save({}, "missing/b.gmod", background=True)
    with raises(3, "the earlier save of missing/b.gmod failed"):
        gconv.save({}, "c.gmod")
    gconv.save({}, "c.gmod")


def test_the_interpreter_waits_and_reports_at_exit():
    code = """if True:
        import gconv, torch
        gconv.save({"w": torch.ones(9_000_000)}, "a.gmod", compress=True, background=True)
        gconv.save({}, "missing/b.gmod", background=True)
    """
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    result = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )
    assert "missing/b.gmod failed" in result.stderr
    assert gconv.load("a.gmod")["w"].sum() == 9_000_000
