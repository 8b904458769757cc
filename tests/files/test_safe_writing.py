"""Every kind of output, with a fault at each file operation in turn. faults.cc injects them."""

import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import BUILD, GCONV, convert, gconv
from onnx_cases import parse, rand

FAULTS = BUILD / "tests" / "bin" / "libfaults.so"
SPLIT = BUILD / "tests" / "bin" / "write_split"

# The words before the source, and those between it and the destination.
OUTPUTS = {
    "m.gmod": ([GCONV, "convert"], []),
    "m.py": ([GCONV, "convert"], []),
    "m.safetensors": ([GCONV, "convert", "--allow-loss"], []),
    "m.onnx": ([SPLIT], []),
    "m.safetensors.index.json": ([SPLIT], []),
    "y.safetensors": ([GCONV, "run", "--threads", "1"], ["--outputs"]),
    "y": ([GCONV, "run", "--threads", "1"], ["--outputs"]),
}
SIGNALS = {"kill": signal.SIGKILL, "interrupt": signal.SIGINT, "terminate": signal.SIGTERM}


def save_model(path, seed, outputs):
    results = ", ".join(f"float[300] y{i}" for i in range(outputs))
    nodes = " ".join(f"y{i} = Add(x, w{i})" for i in range(outputs))
    weights = {f"w{i}": rand(300, seed=10 * seed + i) for i in range(outputs)}
    onnx.save(parse(f"g (float[300] x) => ({results}) {{ {nodes} }}", weights), path)
    return path


def contents(folder):
    """What can be read in a folder, hidden files aside."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path): (folder / path).read_bytes() for path in files if ".gconv-" not in str(path)}


def listing(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def environment(fault="", at=0, lacks=""):
    settings = {"FAULT": str(int(SIGNALS[fault]) if fault in SIGNALS else fault)}
    settings |= {"FAULT_AT": str(at), "FAULT_LACKS": lacks, "LD_PRELOAD": str(FAULTS)}
    return {**os.environ, **settings}


@dataclass
class Scene:
    """One kind of output, as two models give it."""

    name: str
    root: Path

    def start(self, model, folder, *fault, **options):
        before, between = OUTPUTS[self.name]
        return subprocess.Popen(
            [*before, self.root / f"{model}.onnx", *between, folder / self.name],
            env=environment(*fault, **options),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def write(self, *arguments, **options):
        """Return the exit code, the operations, and the messages."""
        process = self.start(*arguments, **options)
        printed = process.communicate()[1]
        return process.returncode, re.findall(r"^@(\w+)", printed, re.MULTILINE), printed

    def fresh(self, state):
        shutil.rmtree(self.root / "work", ignore_errors=True)
        return shutil.copytree(self.root / state, self.root / "work")

    def holds(self, folder, state):
        """Whether the destination, and all that it names, is as in the folder `state`."""
        found, expected = contents(folder), contents(self.root / state)
        own = [name for name in found if Path(name).parts[0] == self.name]
        return all(name in expected for name in own) and expected.items() <= found.items()


@pytest.fixture(autouse=True, scope="module")
def signals_at_their_defaults():
    """Whoever runs the tests may ignore these, which a child would inherit."""
    ignored = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) == signal.SIG_IGN]
    for number in ignored:
        signal.signal(number, signal.SIG_DFL)
    yield
    for number in ignored:
        signal.signal(number, signal.SIG_IGN)


@pytest.fixture(scope="module", params=OUTPUTS)
def scene(request, tmp_path_factory):
    made = Scene(request.param, tmp_path_factory.mktemp("scene"))
    (made.root / "absent").mkdir()
    for state, seed, outputs in (("old", 1, 3), ("new", 2, 2)):
        save_model(made.root / f"{state}.onnx", seed, outputs)
        (made.root / state).mkdir()
        assert made.write(state, made.root / state)[0] == 0
    return made


def check_each_operation(scene, before, fault, lacks):
    operations = scene.write("new", scene.fresh(before), lacks=lacks)[1]
    assert {"open", "write", "sync"} <= set(operations)
    allowed = listing(scene.root / before) | listing(scene.root / "new")
    for at, operation in enumerate(operations, 1):
        if fault == "short" and operation != "write":
            continue
        folder = scene.fresh(before)
        code, _, printed = scene.write("new", folder, fault, at, lacks)
        where = f"{operation} {at} of {operations}: {printed}"
        is_new = scene.holds(folder, "new")
        assert is_new or scene.holds(folder, before), where
        if fault in SIGNALS:
            assert code == -SIGNALS[fault], where
        elif code == 0:
            # Only a way that is not needed, or a call that needs no room, may fail unreported.
            assert is_new, where
            assert fault != "error" or operation in ("open", "link"), where
        else:
            assert fault != "short" and code == 3 and "cannot write" in printed, where
        if fault != "kill":
            expected = allowed if is_new else listing(scene.root / before)
            assert listing(folder) <= expected, where
        if fault == "kill":
            assert scene.write("new", folder, lacks=lacks)[0] == 0 and scene.holds(folder, "new")


@pytest.mark.parametrize("fault", ["error", "full", "short", "kill", "interrupt"])
def test_replacing_leaves_all_old_or_all_new(scene, fault):
    check_each_operation(scene, "old", fault, "")


@pytest.mark.full
@pytest.mark.parametrize("fault", ["error", "full", "kill", "terminate"])
@pytest.mark.parametrize(("before", "lacks"), [("absent", ""), ("old", "tmpfile")])
def test_new_destinations_and_other_file_systems(scene, before, fault, lacks):
    check_each_operation(scene, before, fault, lacks)


def test_a_file_system_without_links(scene):
    for before in ("absent", "old", "new"):
        folder = scene.fresh(before)
        assert scene.write("new", folder, lacks="links")[0] == 0
        assert scene.holds(folder, "new") and not any(".gconv-" in name for name in listing(folder))


def test_data_is_synced_before_it_is_named_and_names_afterwards(scene):
    operations = " ".join(scene.write("new", scene.fresh("old"))[1])
    assert not re.search("write (open|link|rename)", operations)
    assert operations.endswith("rename sync") or scene.name == "y"
    assert operations.endswith("sync")


def wait_until_stopped(process):
    assert os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code == (
        os.CLD_STOPPED
    )


@pytest.mark.parametrize("other", ["old", "new"])
def test_a_second_writer_at_each_moment_of_the_first(scene, other):
    """The first is then told to end, which takes its side files back unless they are in use."""
    for at in range(1, len(scene.write("new", scene.fresh("old"))[1]) + 1):
        folder = scene.fresh("old")
        first = scene.start("new", folder, "stop", at)
        wait_until_stopped(first)
        second = scene.start(other, folder)
        try:
            second.wait(0.05)
        except subprocess.TimeoutExpired:
            assert second.poll() in (None, 0)  # It waits for the first.
        first.terminate()
        first.send_signal(signal.SIGCONT)
        first.communicate()
        printed = second.communicate()[1]
        assert second.returncode == 0, printed
        assert scene.holds(folder, other) or scene.holds(folder, "new"), at
        assert not any(".gconv-" in name for name in listing(folder))


def test_outputs_leave_the_rest_of_their_folder_alone(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("input_0.pb", "output_7.pb", "output_old.pb", "sub/output_0.pb"):
        (tmp_path / name).write_text("mine")
    gconv("run", save_model(tmp_path / "m.onnx", 0, 2), "--outputs", ".", cwd=tmp_path)
    kept = {"m.onnx", "input_0.pb", "output_old.pb", "sub", "sub/output_0.pb"}
    assert listing(tmp_path) == kept | {"output_0.pb", "output_1.pb"}
    assert not any(path.is_symlink() for path in tmp_path.iterdir())


def outputs_in(folder):
    return {name: data for name, data in contents(folder).items() if name.startswith("output_")}


@pytest.mark.parametrize("fault", ["error", "full", "kill", "interrupt"])
def test_outputs_among_other_files_are_all_old_or_all_new(fault, tmp_path):
    scene, counts = Scene("y", tmp_path), {"old": 3, "new": 2}
    for seed, state in enumerate(counts):
        save_model(tmp_path / f"{state}.onnx", seed, counts[state])
        (tmp_path / state / "y" / "sub").mkdir(parents=True)
        for name in ("notes.txt", "sub/output_0.pb"):
            (tmp_path / state / "y" / name).write_text("mine")
        assert scene.write(state, tmp_path / state)[0] == 0
    unrelated = save_model(tmp_path / "unrelated.onnx", 2, 3)
    sets = {state: outputs_in(tmp_path / state / "y").items() for state in counts}
    for at in range(1, len(scene.write("new", scene.fresh("old"))[1]) + 1):
        folder = scene.fresh("old") / "y"
        others = [folder / "notes.txt", folder / "sub" / "output_0.pb"]
        before = [(path.stat().st_ino, path.stat().st_ctime_ns) for path in others]
        scene.write("new", folder.parent, fault, at)
        found = outputs_in(folder).items()
        if fault == "kill":
            # Other programs may see part of one set, and gconv sees all of it.
            read = gconv("run", tmp_path / "new.onnx", "--expect", folder, code=None)
            state = "new" if read.returncode == 0 else "old"
            gconv("run", tmp_path / f"{state}.onnx", "--expect", folder)
            differences = gconv("run", unrelated, "--expect", folder, code=1).stderr.splitlines()
            assert found <= sets[state] and len(differences) == counts[state], at
            assert scene.write("new", folder.parent)[0] == 0
            assert outputs_in(folder).items() == sets["new"]
        else:
            assert found in sets.values(), at
            assert not any(".gconv-" in name for name in listing(folder.parent)), at
        assert [(path.stat().st_ino, path.stat().st_ctime_ns) for path in others] == before


def test_a_file_that_arrives_while_outputs_are_replaced_is_kept(tmp_path):
    scene = Scene("y", tmp_path)
    save_model(tmp_path / "new.onnx", 0, 2)
    assert scene.write("new", tmp_path)[0] == 0
    for at in range(1, len(scene.write("new", tmp_path)[1]) + 1):
        writer = scene.start("new", tmp_path, "stop", at)
        wait_until_stopped(writer)
        (tmp_path / "y" / "late.txt").write_text("mine")
        writer.send_signal(signal.SIGCONT)
        writer.communicate()
        assert writer.returncode == 0
        assert listing(tmp_path / "y") == {"late.txt", "output_0.pb", "output_1.pb"}
        (tmp_path / "y" / "late.txt").unlink()


def test_a_folder_of_outputs_stays_the_working_folder_and_keeps_its_mode(tmp_path):
    model, out = save_model(tmp_path / "m.onnx", 0, 2), tmp_path / "out"
    out.mkdir()
    out.chmod(0o2750)
    inode = out.stat().st_ino
    gconv("run", model, "--outputs", ".", cwd=out)
    assert out.stat().st_ino == inode
    (tmp_path / "latest").symlink_to("out")
    gconv("run", model, "--outputs", tmp_path / "latest")
    assert out.stat().st_mode & 0o7777 == 0o2750 and (tmp_path / "latest").is_symlink()


def test_the_links_that_a_killed_gconv_0_1_left_are_read_and_replaced(tmp_path):
    old, new = save_model(tmp_path / "old.onnx", 0, 2), save_model(tmp_path / "new.onnx", 1, 2)
    out, stage = tmp_path / "out", ".gconv-0123456789abcdef.tmp"
    gconv("run", old, "--outputs", out / stage / "old")
    (out / stage / "current").symlink_to("old")
    for name in ("output_0.pb", "output_1.pb", "output_2.pb"):
        (out / name).symlink_to(f"{stage}/current/{name}")
    gconv("run", old, "--expect", out)
    gconv("run", new, "--outputs", out)
    shutil.rmtree(out / stage)
    assert listing(out) == {"output_0.pb", "output_1.pb"}
    gconv("run", new, "--expect", out)


def test_the_temporary_file_of_a_killed_writer_goes_after_a_day(tmp_path):
    scene = Scene("m.gmod", tmp_path)
    save_model(tmp_path / "new.onnx", 0, 2)
    for _ in range(2):
        scene.write("new", tmp_path, "kill", 2, "tmpfile")
    stale, recent = tmp_path.glob(".gconv-*")
    os.utime(stale, (0, 0))
    assert scene.write("new", tmp_path, lacks="tmpfile")[0] == 0
    assert list(tmp_path.glob(".gconv-*")) == [recent]


def test_interrupting_a_search_for_a_reproducer_leaves_no_candidate(tmp_path):
    model, out = save_model(tmp_path / "m.onnx", 0, 2), tmp_path / "out"
    command = 'mkdir -p "$(dirname "$1")/a/b" && ln -s ../.. "$1.link" && kill -INT $PPID; : {}'
    gconv("repro", model, out, "--minimize", command, code=-signal.SIGINT)
    assert listing(tmp_path) == {"m.onnx", "out"}


@pytest.mark.parametrize("name", ["m.gmod", "m.onnx", "m.py"])
def test_converting_a_file_onto_itself(name, tmp_path):
    model = save_model(tmp_path / "source.onnx", 0, 2)
    path = convert(model, tmp_path / name)
    gconv("convert", path, path, *(["--compress"] if name == "m.gmod" else []))
    gconv("diff", model, path)


def test_a_live_session_keeps_its_weights(tmp_path):
    from package import gconv as package

    path = convert(save_model(tmp_path / "old.onnx", 1, 1), tmp_path / "m.gmod")
    session, x = package.Session(path), rand(300)
    package.convert(save_model(tmp_path / "new.onnx", 2, 1), path)
    np.testing.assert_array_equal(session(x), x + rand(300, seed=10))
    np.testing.assert_array_equal(package.Session(path)(x), x + rand(300, seed=20))


HOST = """
import signal, sys
import gconv
if sys.argv[3] == "handled":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
try:
    gconv.convert(*sys.argv[1:3])
except KeyboardInterrupt:
    sys.exit(8)
"""


@pytest.mark.parametrize(
    ("fault", "host", "code"),
    [("interrupt", "", 8), ("terminate", "", -signal.SIGTERM), ("terminate", "handled", 7)],
)
def test_python_keeps_its_own_signals_and_no_temporary_file(fault, host, code, tmp_path):
    pytest.importorskip("package")
    model = save_model(tmp_path / "m.onnx", 0, 2)
    settings = {**environment(fault, 2, "tmpfile"), "PYTHONPATH": str(BUILD / "python")}
    command = [sys.executable, "-B", "-c", HOST, model, tmp_path / "m.py", host]
    result = subprocess.run(command, env=settings, capture_output=True, text=True, check=False)
    assert (result.returncode, "@write" in result.stderr) == (code, True), result.stderr
    assert not any(".gconv-" in name for name in listing(tmp_path))
    assert (tmp_path / "m.py").exists() == (code > 0)


WATCHED_HOST = """
import os, signal, sys
import gconv, numpy
signal.signal(signal.SIGHUP, signal.SIG_IGN)
os.kill(os.getpid(), signal.SIGSTOP)
gconv.convert(*sys.argv[1:3])
gconv.Session(sys.argv[2])(numpy.ones(300, "f4"))
os.kill(os.getpid(), signal.SIGSTOP)
"""


def signal_masks(process):
    """The signals that it ignores, catches and blocks, but for those of the C library."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    masks = re.findall(r"Sig(Ign|Cgt|Blk):\s(\w+)", status)
    return {kind: int(mask, 16) & 0x7FFFFFFF for kind, mask in masks}


@pytest.mark.parametrize("lacks", ["", "tmpfile"])
@pytest.mark.parametrize("name", ["m.gmod", "m.py"])
def test_loading_saving_and_running_install_no_signal_handler(name, lacks, tmp_path):
    """The host is stopped before the calls, at the last rename of the save, and afterwards."""
    pytest.importorskip("package")
    scene, model = Scene(name, tmp_path), save_model(tmp_path / "old.onnx", 0, 2)
    convert(model, tmp_path / name)
    at = len(scene.write("old", tmp_path, lacks=lacks)[1]) - 1
    settings = {**environment("stop", at, lacks), "PYTHONPATH": str(BUILD / "python")}
    command = [sys.executable, "-B", "-c", WATCHED_HOST, model, tmp_path / name]
    seen = []
    with subprocess.Popen(command, env=settings, stderr=subprocess.DEVNULL) as host:
        for _ in range(3):
            wait_until_stopped(host)
            seen.append(signal_masks(host))
            host.send_signal(signal.SIGCONT)
    before, during, after = seen
    assert host.returncode == 0 and after == before
    assert (during["Ign"], during["Cgt"]) == (before["Ign"], before["Cgt"])
