"""Writes schemas.txt, beside this file, from the torch that runs it.

Each line is an operator: its name, where Python exposes it unchanged (`f` in `torch`, `m` as a
tensor's method, `n` in `torch.nn.functional`), and its overloads, with `|` before each. An overload
has a name, what it returns, and parameters as `name:type`, where a tensor's type is left out and
`=` marks a default, which follows it if it is plain. Those that follow `*` are keywords.
"""

# mypy: disable-error-code="attr-defined"

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch

# Graphs hold few of the private operators, and none that belong to one backend.
PRIVATE = re.compile(r"_(_|assert|local_scalar|log_softmax$|softmax$|to_copy|unsafe_view)")
LEFT_OUT = re.compile(
    r"backward|forward|(?<!index)(?<!fresh)_copy$|cudnn|fbgemm|miopen|mkldnn|quantize|sparse"
    r"|^(batch_norm|q|slow|special|thnn)_"
)
TYPES = {
    "Device": "device",
    "Layout": "symbol",
    "MemoryFormat": "symbol",
    "ScalarType": "dtype",
    "Scalar": "number",
    "SymInt": "int",
    "SymBool": "bool",
    "DeviceIndex": "int",
}


# The others are names of C++'s constants.
PLAIN_DEFAULT = re.compile(r'None|True|False|-?\d[\d.e-]*|\[[\d,-]*\]|"\w*"')


def parameter(text: str) -> str:
    if text == "*":
        return text
    declared, equals, default = text.partition("=")
    default = default.replace(" ", "")
    equals += default if PLAIN_DEFAULT.fullmatch(default) else ""
    kind, name = re.sub(r"\(.*\)", "", declared).split()
    kind = re.sub(r"^\w+", lambda word: TYPES.get(word[0], word[0]), kind)
    return name + ("" if kind == "Tensor" else f":{kind}") + equals


def result(schema: Any) -> str:
    returns = schema.returns
    if len(returns) != 1:
        return "(" + ",".join(each.name for each in returns) + ")" if returns else "none"
    if isinstance(returns[0].type, torch.ListType):
        return "list"
    return "tensor" if isinstance(returns[0].type, torch.TensorType) else "number"


def overload(schema: Any) -> str:
    inside = str(schema).partition("(")[2].rpartition(") -> ")[0]
    parameters = [parameter(text) for text in re.split(r", (?![^\[]*\])", inside) if text]
    return " ".join(["|", schema.overload_name or "default", result(schema), *parameters])


def exposure(name: str, overloads: list[str]) -> str:
    # The functions in `torch` take a missing reduction as "none", where their schemas say "mean".
    if any("reduction:int=1" in each for each in overloads):
        return "-"
    native = getattr(torch._C._VariableFunctions, name, NotImplemented)
    method = getattr(torch._C.TensorBase, name, NotImplemented)
    layer = getattr(torch._C._nn, name, NotImplemented)
    places = {
        "f": getattr(torch, name, None) == native,
        "m": callable(method) and getattr(torch.Tensor, name) is method,
        "n": getattr(torch.nn.functional, name, None) in (native, layer),
    }
    return "".join(filter(places.__getitem__, places)) or "-"


def is_wanted(name: str, schema: Any) -> bool:
    full_name = ".".join(filter(None, (schema.name, schema.overload_name)))
    return bool(
        schema.name.startswith("aten::")
        and (PRIVATE.match(name) if name.startswith("_") else not LEFT_OUT.search(name))
        and torch._C._dispatch_has_kernel(full_name)
        and not any(argument.is_out for argument in schema.arguments)
        and not re.search("Dimname|Storage|Stream|QScheme", str(schema))
    )


def main() -> None:
    overloads = defaultdict(list)
    for schema in torch._C._jit_get_all_schemas():
        name = schema.name.partition("::")[2]
        if is_wanted(name, schema):
            overloads[name].append(overload(schema))
    # The default overload is tried first.
    lines = [
        " ".join(
            [name, exposure(name, found), *sorted(found, key=lambda o: (o[2:10] != "default ", o))]
        )
        for name, found in sorted(overloads.items())
    ]
    Path(__file__).with_name("schemas.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
