"""What is public is kept forever, so a name joins public_names.txt only on purpose."""

import inspect
import re
import subprocess
from pathlib import Path

from harness import BUILD, ROOT, gconv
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
            r"^(struct|enum class) (\w+)[^;{]*\{(.*?)\};", code, re.M | re.S
        ):
            member = r"(\w+)(?: = [^;]*)?;" if kind == "struct" else r"(k\w+(?: = \d+)?)"
            declared |= {f"gconv::{name}::{found}" for found in re.findall(member, body)}
    return functions | declared


def python_names():
    def describe(name, value):
        parameters = inspect.signature(value).parameters.values()
        bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
        return f"{name}{inspect.Signature(bare)}"

    names = {f"gconv.{path.stem}" for path in (ROOT / "python/gconv").glob("[a-z]*.py")}
    for name in package.__all__:
        value = getattr(package, name)
        names.add(describe(f"gconv.{name}", value))
        for member, found in vars(value).items() if inspect.isclass(value) else ():
            if not member.startswith("_"):
                qualified = f"gconv.{name}.{member}"
                names.add(describe(qualified, found) if callable(found) else qualified)
    return names


def command_line_names():
    commands = re.findall(r"^  ([a-z]+) ", gconv("--help").stdout.split("SUBCOMMANDS:")[1], re.M)
    return {
        f"gconv {command} {flag}"
        for command in commands
        for flag in re.findall(r"^ +(?:-\w, +)?(--[\w-]+)", gconv(command, "--help").stdout, re.M)
    }


def test_the_public_names_are_the_pinned_ones():
    found = cpp_names() | python_names() | command_line_names()
    assert sorted(found) == PINNED.read_text().splitlines()
