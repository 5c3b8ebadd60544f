"""Opens ONNX Runtime sessions that run where they were asked to, or not at all."""

import functools
import re
from pathlib import Path
from typing import Any

from effprobe.backends.placement import CUDA, SizeNodes, refuse_fall_back
from effprobe.errors import CannotRun, NoKernel, is_verbose
from effprobe.results.target import Target

_CPU = "CPUExecutionProvider"
_INFO, _ERRORS = 1, 3
_WITHOUT_KERNEL = re.compile(
    r"Could not find an implementation for (\w+)|Provider type for (\w+) node"
    r"|Failed to find kernel for (?:[\w.]+\.)?(\w+)"
)


def open_session(
    path: Path,
    target: Target,
    save_optimized_as: Path | None = None,
    *,
    size_nodes: SizeNodes | None = None,
    profile: bool = False,
) -> Any:
    """Only `size_nodes` may stay on the CPU. A profile goes beside the optimized graph."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = target.threads
    options.log_severity_level = _INFO if is_verbose() else _ERRORS
    # Otherwise an idle session spins for tens of milliseconds, and slows the next variant.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if save_optimized_as is not None:
        options.optimized_model_filepath = str(save_optimized_as)
    if save_optimized_as is not None and profile:
        options.enable_profiling = True
        options.profile_file_prefix = str(save_optimized_as.with_name("profile"))
        # Or a graph of over 2 GB could not be saved.
        weights = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(weights, "weights")
    provider = _provider(target)
    if provider == _CPU:
        return _opened(path, options, [_CPU], target)
    if target.on_cuda:
        _load_cuda_libraries()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    session = _opened(path, options, [(provider, provider_options(target))], target)
    refuse_fall_back(session, provider, size_nodes)
    return session


def provider_options(target: Target) -> dict[str, str]:
    if target.provider:
        return {"device_id": str(target.device_index)} if target.on_cuda else {}
    return _cuda_options(target) if target.on_cuda else {}


def _opened(path: Path, options: Any, providers: list[Any], target: Target) -> Any:
    import onnxruntime

    try:
        return onnxruntime.InferenceSession(path, options, providers=providers, enable_fallback=0)
    except Exception as error:
        if "contains compiled nodes" in str(error):
            raise CannotRun(
                f"The {target.provider} provider compiles the graph, so it shows no layers."
            ) from error
        if "cannot use the graph capture" in str(error):
            raise CannotRun(
                "A CUDA graph cannot hold its branches, or its nodes on the CPU. Use --mode eager."
            ) from error
        if not (lacking := _WITHOUT_KERNEL.search(str(error))):
            raise
        op, lowered = lacking[lacking.lastindex or 0], target.precision in ("fp16", "bf16")
        kind = target.precision if lowered else "this model's types"
        remedy = "Use another --precision or --backend" if lowered else "Export it in other types"
        raise NoKernel(
            f"ONNX Runtime has no {op} for {kind} on {target.device}. {remedy}."
        ) from error


def _cuda_options(target: Target) -> dict[str, str]:
    return {
        "device_id": str(target.device_index),
        "use_tf32": "1" if target.tf32 else "0",
        "cudnn_conv_algo_search": "EXHAUSTIVE" if target.cudnn_search else "HEURISTIC",
        "enable_cuda_graph": "1" if target.mode == "graph" else "0",
        # The default doubles the arena each time it grows.
        "arena_extend_strategy": "kSameAsRequested",
    }


def _provider(target: Target) -> str:
    import onnxruntime

    if not target.provider:
        return CUDA if target.on_cuda else _CPU
    installed: dict[str, str] = {
        name.removesuffix("ExecutionProvider").lower(): name
        for name in onnxruntime.get_available_providers()
    }
    if target.provider not in installed:
        raise CannotRun(
            f"This ONNX Runtime has no {target.provider} provider, only {', '.join(installed)}. "
            "Install a build that has it."
        )
    if installed[target.provider] in (_CPU, CUDA):
        raise CannotRun(f"Choose that provider with --device {target.provider}.")
    return installed[target.provider]


@functools.cache
def _load_cuda_libraries() -> None:
    import onnxruntime

    onnxruntime.preload_dlls()
