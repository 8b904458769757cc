"""Help and version, and what goes to which stream, on a terminal and off one."""

import contextlib
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import time
import tty
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, DIGITS, GCONV, ROOT, convert, gconv
from safetensors.numpy import load_file, save_file

COMMANDS = (
    *("convert", "run", "inspect", "view", "examine", "verify", "diff", "extract"),
    *("log", "prune"),
    *("compile", "devices", "repro"),
)


@pytest.fixture
def folder(tmp_path):
    """The files that the examples name."""
    shutil.copy(DIGITS / "inputs.safetensors", tmp_path / "x.safetensors")
    np.savez(tmp_path / "x.npz", **load_file(DIGITS / "inputs.safetensors"))
    source = shutil.copy(DIGITS / "model.onnx", tmp_path)
    convert(source, tmp_path / "model.gmod", tmp_path / "model.py")
    return tmp_path


def printed_to(open_stream, *arguments, meanwhile=None, **options):
    """Return all that gconv writes, with both its streams on a pipe or on a terminal."""
    reader, writer = open_stream()
    if os.isatty(writer):
        tty.setraw(writer)
    with subprocess.Popen([GCONV, *arguments], stdout=writer, stderr=writer, **options) as process:
        os.close(writer)
        if meanwhile:
            meanwhile(process)
        printed = b""
        with contextlib.suppress(OSError):  # A terminal's end is an error.
            while part := os.read(reader, 1 << 16):
                printed += part
    os.close(reader)
    return printed.decode()


def test_the_version_is_the_packages():
    (version,) = re.findall(r'^version = "(.+)"', (ROOT / "pyproject.toml").read_text(), re.M)
    result = gconv("--version")
    assert (result.stdout, result.stderr) == (f"gconv {version}\n", "")


def test_help_is_data_only_if_it_is_asked_for():
    asked, bare = gconv("--help"), gconv(code=2)
    assert tuple(re.findall(r"^  ([a-z]+) ", asked.stdout, re.M)) == COMMANDS
    assert (asked.stderr, bare.stdout, bare.stderr) == ("", "", asked.stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_that_works(command, folder):
    result = gconv(command, "--help")
    (example,) = re.findall(rf"^Example: gconv ({command}\b.*)", result.stdout, re.M)
    assert result.stderr == ""
    if command in ("compile", "repro"):
        # These need NVRTC and a faulty compiler, so they go only as far as opening the model.
        (folder / "model.gmod").unlink()
        assert "No such file" in gconv(*shlex.split(example), cwd=folder, code=3).stderr
    elif command == "view":
        # It would serve for ever, so it goes only as far as starting Python.
        env = {"GCONV_PYTHON": "absent"}
        assert "cannot start" in gconv(*shlex.split(example), cwd=folder, env=env, code=4).stderr
    else:
        gconv(*shlex.split(example), cwd=folder)


@pytest.mark.parametrize(
    ("line", "code", "data", "message"),
    [
        ("convert model.onnx new.gmod", 0, "", ""),
        ("convert model.onnx new.safetensors --allow-loss", 0, "", "(gconv: warning: .*\n)+"),
        ("convert model.onnx new.safetensors", 4, "", "gconv: .*--allow-loss.*\n"),
        ("run model.gmod", 0, "digit: .*\nprobabilities: .*\nload .*\n", ""),
        ("run model.gmod --json --expect x.safetensors", 1, "{.*}\n", "gconv: output .*\n"),
        ("inspect model.gmod", 0, "format (?s:.*)", ""),
        ("inspect model.gmod --dot", 0, "digraph (?s:.*)", ""),
        ("examine model.gmod", 0, ".* are supported for cpu.\n", ""),
        ("examine x.safetensors", 4, ".*\nBut .* no graph.\n", ""),
        ("verify model.gmod", 0, ".*intact.\ncontent id .*\ndigest .*\n", ""),
        ("diff model.gmod x.safetensors", 1, "graph: (?s:.*)", ""),
        ("repro model.gmod .", 0, "./model_repro.py\n", ""),
        ("repro model.gmod . --minimize false", 0, "./model_minimal.py\n", "(gconv: run .*\n)+"),
        ("inspect absent", 3, "", "gconv: .*\n"),
        ("inspect model.gmod --verbose", 2, "", "gconv: .*--help.\n"),
    ],
)
def test_data_and_messages_keep_apart_and_have_no_colour(line, code, data, message, folder):
    result = gconv(*line.split(), code=code, cwd=folder)
    assert re.fullmatch(data, result.stdout) and re.fullmatch(message, result.stderr)
    on_terminal = printed_to(pty.openpty, *line.split(), cwd=folder)
    assert "\x1b" not in result.stdout + result.stderr + on_terminal


def test_data_that_cannot_be_written_is_a_failure(folder):
    with Path("/dev/full").open("w") as full:
        command = GCONV, "inspect", folder / "model.gmod"
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 3 and "cannot write the output" in result.stderr


def test_slow_work_shows_progress_only_on_a_terminal(tmp_path):
    """The command is held at its first file operation, for longer than it waits to show any."""

    def hold(process):
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        time.sleep(0.15)
        process.send_signal(signal.SIGCONT)

    def printed(open_stream):
        faults = {"LD_PRELOAD": str(BUILD / "tests/bin/libfaults.so")}
        env = {**os.environ, **faults, "FAULT": "stop", "FAULT_AT": "1"}
        arguments = "convert", "weights.safetensors", "weights.gmod"
        text = printed_to(open_stream, *arguments, meanwhile=hold, env=env, cwd=tmp_path)
        return re.sub(r"@\w+\n", "", text)  # The library's own log.

    save_file({"weight": np.ones(1 << 20, np.float32)}, tmp_path / "weights.safetensors")
    assert re.fullmatch(r"(\rconverting \[=* *\] +\d+%)+\r +\r", printed(pty.openpty))
    assert printed(os.pipe) == ""
