"""Follow the manual's snippets. It needs only the standard library, so any Python can run it.

Usage: manual.py HEADING...     Follows those sections of the guide, in the current folder.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

GUIDE = Path(__file__).resolve().parents[2] / "docs/guide.md"


def blocks(text):
    """Return the language and the text of each code block that names a language."""
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)


def guide_sections():
    """Return the blocks of each section by its heading, which for the introduction is empty."""
    _, *sections = re.split(r"^## ", f"## \n{GUIDE.read_text()}", flags=re.M)
    return {section.partition("\n")[0]: blocks(section) for section in sections}


def run_shell(script, environment, check=True):
    """Return what the script prints to either stream."""
    result = subprocess.run(
        ["/bin/sh", "-e", "-c", f"exec 2>&1\n{script}"],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert not check or result.returncode == 0, script + result.stdout
    return result.stdout


def follow(snippets, environment_for):
    """Run snippets in order, as a reader would, and return the variables of the Python ones.

    Each command in an `sh` block must succeed. A `console` block is one command after "$ ", and
    then all that it prints, where "..." stands for any text. C++ is only quoted from built code.
    """
    names = {"__name__": "__main__"}
    for language, text in snippets:
        if language == "python":
            exec(text, names)
        elif language == "sh":
            run_shell(text, environment_for(text))
        elif language == "console":
            command, quoted = text.removeprefix("$ ").split("\n", 1)
            printed = run_shell(command, environment_for(command), check=False)
            pattern = ".*".join(map(re.escape, quoted.split("...")))
            assert re.fullmatch(pattern, printed, re.S), f"{command} prints:\n{printed}"
        else:
            assert language == "cpp"
    return names


if __name__ == "__main__":
    sections = guide_sections()
    follow([block for heading in sys.argv[1:] for block in sections[heading]], lambda _: os.environ)
