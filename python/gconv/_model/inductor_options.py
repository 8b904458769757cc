"""Which of Inductor's options a file may set. Others name programs to run, or paths and hosts."""

import re
from typing import Any

from gconv._error import Code, Error

# Options that choose how code is optimised. Each may be a flag, a number or a list of words.
_TUNING = re.compile(
    r"""(max_autotune|coordinate_descent|epilogue|prologue|freezing|shape_padding|pad_
        |comprehensive_padding|layout_opt|keep_output_stride|force_layout|force_fuse|force_same
        |force_shape_pad|aggressive_fusion|max_fusion|max_pointwise|max_epilogue|permute_fusion
        |batch_fusion|group_fusion|combo_kernel|benchmark_(fusion|combo|epilogue)|pattern_matcher
        |split_|unroll_|realize_|reorder_|loop_|inplace_|allow_buffer_reuse|memory_planning
        |fallback_random|implicit_fallbacks|emulate_|deterministic|conv_1x1_as_mm|dce|use_fast_math
        |b2b_gemm|size_asserts|nan_asserts|scalar_asserts|alignment_asserts|assume_aligned_inputs
        |cpp_wrapper|graph_partition|fx_graph_cache|force_disable_caches|joint_graph_constant
        |triton\.(cudagraph|autotune_(pointwise|cublasLt)|multi_kernel|max_tiles|dense_indexing
                 |unique_kernel_names|persistent_reductions|cooperative|prefer_nd_tiling|use_block_ptr)
        |cpp\.(threads|simdlen|min_chunk_size|dynamic_threads|weight_prepack|enable_tiling)
        )\w*""",
    re.VERBOSE,
)
_WORDS = re.compile(r"[\w,]*", re.ASCII)
_REMEDY = 'Load with backend="inductor" to leave its options out, or with compile=False.'


def check_options(options: Any) -> None:
    for name, value in dict(options or {}).items():
        simple = isinstance(value, int | float | None) or (
            isinstance(value, str) and _WORDS.fullmatch(value)
        )
        if not (simple and _TUNING.fullmatch(str(name))):
            message = f"a file may not set Inductor's option {name!r} to {value!r}. {_REMEDY}"
            raise Error(Code.UNSUPPORTED, message)


def check_arguments(args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Check what a functools.partial binds for Inductor."""
    if args or set(keywords) - {"config_patches"}:
        raise Error(Code.UNSUPPORTED, f"a file may bind only Inductor's config_patches. {_REMEDY}")
    check_options(keywords.get("config_patches"))
