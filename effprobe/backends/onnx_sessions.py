"""Opens ONNX Runtime sessions that run where they were asked to, or not at all."""

import functools
from pathlib import Path
from typing import Any

from effprobe.errors import CannotRun, LeftOnCpu
from effprobe.results.target import Target

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_MOST_NAMED = 3

# Symbolic sizes are worked out with these, which ONNX Runtime keeps on the CPU by design.
_SHAPE_ARITHMETIC = {
    *("Shape", "Gather", "Slice", "Concat", "Squeeze", "Unsqueeze", "Reshape", "Cast", "Identity"),
    *("Add", "Sub", "Mul", "Div", "Mod", "Floor", "Equal", "Where", "ConstantOfShape", "Range"),
}


def open_session(
    path: Path,
    target: Target,
    save_optimized_as: Path | None = None,
    *,
    static: bool = True,
    profile: bool = False,
) -> Any:
    """`static` says that the graph has fixed sizes, so that no node at all may stay on the CPU.

    A profile goes beside the optimized graph.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = target.threads
    options.log_severity_level = 3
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
        return onnxruntime.InferenceSession(path, options, providers=[_CPU], enable_fallback=0)
    if target.on_cuda:
        _load_cuda_libraries()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    on_device = {"device_id": str(target.device_index)} if target.on_cuda else {}
    providers = [(provider, cuda_options(target) if provider == _CUDA else on_device)]
    session = onnxruntime.InferenceSession(path, options, providers=providers, enable_fallback=0)
    _refuse_fall_back(session, provider, set() if static else _SHAPE_ARITHMETIC)
    return session


def cuda_options(target: Target) -> dict[str, str]:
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
        return _CUDA if target.on_cuda else _CPU
    installed: dict[str, str] = {
        name.removesuffix("ExecutionProvider").lower(): name
        for name in onnxruntime.get_available_providers()
    }
    if target.provider not in installed:
        raise CannotRun(
            f"This ONNX Runtime has no {target.provider} provider, only {', '.join(installed)}. "
            "Install a build that has it."
        )
    if installed[target.provider] in (_CPU, _CUDA):
        raise CannotRun(f"Choose that provider with --device {target.provider}.")
    return installed[target.provider]


def _refuse_fall_back(session: Any, provider: str, may_stay: set[str]) -> None:
    # Even with fall-back disabled, a provider that fails to load leaves only a log line.
    if session.get_providers()[0] != provider:
        libraries = (
            'CUDA and cuDNN that it was built for: pip install "onnxruntime-gpu[cuda,cudnn]"'
        )
        raise CannotRun(
            f"ONNX Runtime could not start {provider} and fell back to the CPU. "
            f"Install the {libraries if provider == _CUDA else 'libraries that it needs.'}"
        )
    parts = session.get_provider_graph_assignment_info()
    on_cpu = [x for part in parts if part.ep_name != provider for x in part.get_nodes()]
    if any(part.ep_name == provider for part in parts):
        on_cpu = [node for node in on_cpu if node.op_type not in may_stay]
    if on_cpu:
        names = [node.name for node in on_cpu[:_MOST_NAMED] if node.name]
        which = f" ({', '.join(names + ['...'] * (len(on_cpu) > _MOST_NAMED))})" * bool(names)
        raise LeftOnCpu(
            f"{provider} would leave {', '.join(sorted({x.op_type for x in on_cpu}))} on the "
            f"CPU{which}. Use another --precision, --provider or --backend."
        )


@functools.cache
def _load_cuda_libraries() -> None:
    import onnxruntime

    onnxruntime.preload_dlls()
