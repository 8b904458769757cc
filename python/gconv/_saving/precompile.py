"""Decides which machine code an archive keeps, and which must be built for it."""

import platform
from collections.abc import Sequence

from gconv import _ir as ir
from gconv import _native
from gconv._codegen import variants
from gconv._error import Code, Error
from gconv._loading.precompiled import parts
from gconv._model import compile_settings, module_calls
from gconv._model.compile_settings import Compiler
from gconv._model.machine_code import Piece
from gconv._saving.common_sizes import Sizing, common_sizes
from gconv._saving.piece_builder import REMEDY, PieceBuilder
from gconv._torch import aot_inductor


def require_tools() -> None:
    if platform.machine() != "x86_64":
        raise Error(Code.UNSUPPORTED, f"precompile needs an x86-64 processor. {REMEDY}")
    if not aot_inductor.has_cpp_compiler():
        remedy = "Install g++, or name another in CXX."
        raise Error(Code.UNSUPPORTED, f"precompile needs a C++ compiler, and finds none. {remedy}")


def compilers_of(settings: list[ir.CompileSettings]) -> dict[str, Compiler]:
    enabled = [each for each in settings if not each.disabled]
    if not enabled:
        remedy = "Save torch.compile(model), or save without precompile=True."
        raise Error(Code.INVALID_INPUT, f"no part of the model is compiled. {remedy}")
    for each in enabled:
        if not compile_settings.is_plain_inductor(each):
            problem = f"the backend {each.backend!r} gives no machine code to store"
            raise Error(Code.UNSUPPORTED, f"{problem}: only Inductor itself does. {REMEDY}")
    return compile_settings.resolve(settings, None, ())


def still_valid(record: ir.Module, pieces: Sequence[Piece]) -> list[Piece]:
    graphs = set(_hashes(record)) if pieces else set()
    return [each for each in pieces if each.graph in graphs]


def complete(
    record: ir.Module,
    traced: Sequence[Sizing],
    trusted: Sequence[Piece],
    untrusted: Sequence[Piece],
) -> list[Piece]:
    """Return the pieces for the record's graphs, with one for this machine wherever it needs one.

    `traced` has the sizes of each function's trace, if it was traced just now.
    Of the `untrusted`, none is kept that would run in place of the new code.
    """
    compilers = compilers_of(record.compile_settings)
    if not record.functions:
        raise Error(Code.INVALID_INPUT, "precompile needs example inputs, to capture a graph")
    for name, positions in variants.positions_by_method(record.functions).items():
        if not any(_is_for_inference(record.functions[i]) for i in positions):
            problem = f"{name} has no graph for eval mode without gradients, to precompile"
            raise Error(
                Code.UNSUPPORTED, f"{problem}. Save it after eval(), under torch.no_grad()."
            )
    pieces: list[Piece] = []
    for function, graph, sizes in zip(record.functions, _hashes(record), traced, strict=True):
        if not _is_for_inference(function):
            continue
        device = parts.device_of(function)
        kept = [each for each in trusted if each.graph == graph]
        kept += (each for each in untrusted if each.graph == graph and each.obstacle(device))
        by_needs = {(x.architecture, x.torch_version, x.features): x for x in kept}
        builder = PieceBuilder(function, record.state, compilers)
        if builder.needs not in by_needs:
            by_needs[builder.needs] = Piece(
                graph, *builder.needs, builder.pack(list(common_sizes(function, sizes)))
            )
        pieces += by_needs.values()
    return pieces


def _hashes(record: ir.Module) -> list[str]:
    module = _native.Module.of(record)
    return list(map(module.function_hash, range(len(record.functions))))


def _is_for_inference(function: ir.Function) -> bool:
    wants_gradients = any(
        node.op.name in ("check_grad_mode", "check_requires_grad")
        and node.inputs[-1] is True
        and not _is_about_weight(function, node)
        for node in module_calls.preorder(function)
    )
    return function.mode != ir.Mode.TRAIN and not wants_gradients


def _is_about_weight(function: ir.Function, node: ir.Node) -> bool:
    return any(each.value in node.arguments(ir.ValueId) for each in function.body.weights)
