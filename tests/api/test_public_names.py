"""What is public is kept forever, so a name joins public_names.txt only on purpose."""

import importlib
import inspect
import re
import subprocess
from pathlib import Path

from harness import BUILD, DIGITS, ROOT, gconv
from package import gconv as package

PINNED = Path(__file__).with_name("public_names.txt")


def cpp_names():
    listing = subprocess.check_output(
        ["nm", "--dynamic", "--demangle", "--defined-only", BUILD / "src/api/libgconv.so"],
        text=True,
    )
    functions = {
        name for name in re.findall(r" T (gconv::[\w:~=]+)", listing) if "::Impl" not in name
    }
    # Types, fields and enumerators have no symbols.
    declared = set()
    for header in (ROOT / "include/gconv").glob("*.h"):
        code = re.sub(r"//.*", "", header.read_text())
        for kind, name, body in re.findall(
            r"^(struct|enum class) (\w+)[^;{]*\{(.*?)(?<!= \{)\};", code, re.M | re.S
        ):
            member = r"(\w+)(?: = [^;]*)?;" if kind == "struct" else r"(k\w+(?: = \d+)?)"
            declared |= {f"gconv::{name}::{found}" for found in re.findall(member, body)}
    return functions | declared


def python_names():
    def describe(name, value):
        if not callable(value):
            return name
        parameters = inspect.signature(value).parameters.values()
        bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        return f"{name}{inspect.Signature(bare)}"

    stems = (path.stem for path in (ROOT / "python/gconv").glob("[a-z]*.py"))
    names = set()
    for module in (package, *(importlib.import_module(f"gconv.{stem}") for stem in stems)):
        for name in module.__all__:
            value, qualified = getattr(module, name), f"{module.__name__}.{name}"
            names.add(describe(qualified, value))
            # What a class overrides is its base's to define.
            for member, found in vars(value).items() if inspect.isclass(value) else ():
                if not member.startswith("_") and not hasattr(value.__base__, member):
                    names.add(describe(f"{qualified}.{member}", found))
    return names


def attribute_names():
    model = DIGITS / "model.onnx"
    objects = package.Error(2, ""), package.Recorder(), package.Session(model), package.State(model)
    return {
        f"gconv.{type(each).__name__}.{name}"
        for each in objects
        for name in vars(each)
        if not name.startswith("_")
    }


def command_line_names():
    commands = re.findall(r"^  ([a-z]+) ", gconv("--help").stdout.split("SUBCOMMANDS:")[1], re.M)
    return {
        f"gconv {command} {flag}"
        for command in commands
        for flag in re.findall(r"^ +(?:-\w, +)?(--[\w-]+)", gconv(command, "--help").stdout, re.M)
    }


def test_the_public_names_are_the_pinned_ones():
    found = cpp_names() | python_names() | attribute_names() | command_line_names()
    assert sorted(found) == PINNED.read_text().splitlines()
