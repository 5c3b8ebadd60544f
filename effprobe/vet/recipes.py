"""The lines of code that put a model on a target."""

from dataclasses import dataclass

from effprobe.backends.export import PER_CHANNEL_OPSET, opset_for
from effprobe.backends.onnx_sessions import provider_options
from effprobe.results.target import DTYPE_NAMES, Target


@dataclass(frozen=True)
class Conversion:
    """How the graph that was timed came about."""

    from_file: bool = False
    has_modes: bool = True
    """An exported program has no `eval`."""
    traced: bool = False
    varying: tuple[tuple[int, ...], ...] = ()
    """For each input, the axes that were exported as dynamic ones."""
    static: bool = False
    """It was quantized with calibration."""
    opset: int = PER_CHANNEL_OPSET


def code_for(target: Target, conversion: Conversion) -> list[str]:
    """They start from `model` and a tuple `inputs`, or from "model.onnx" and a dict `feed`."""
    if target.backend == "torch":
        return [
            "import torch",
            *_placing(target, target.device, conversion),
            *_through_torch(target),
        ]
    lines = [] if conversion.from_file else _exporting(target, conversion)
    file = "model.onnx"
    if target.precision == "int8":
        lines, file = lines + _quantizing(conversion), "int8.onnx"
    lines += _opening(target, file)
    return lines + (
        _running_on_cuda(target) if target.on_cuda else ["outputs = session.run(None, feed)"]
    )


def _placing(target: Target, device: str, conversion: Conversion) -> list[str]:
    lines = ["model = model.eval()"] if conversion.has_modes else []
    if device != "cpu":
        lines += [
            f'model = model.to("{device}")',
            f'inputs = tuple(x.to("{device}") for x in inputs)',
        ]
    if target.precision in ("fp16", "bf16"):
        dtype = f"torch.{DTYPE_NAMES[target.precision]}"
        lines += [
            f"model = model.to({dtype})",
            f"inputs = tuple(x.to({dtype}) if x.is_floating_point() else x for x in inputs)",
        ]
    return lines


def _through_torch(target: Target) -> list[str]:
    lines = [f"torch.set_num_threads({target.threads})"]
    if target.on_cuda:
        lines += [
            f"torch.cuda.set_device({target.device_index})",
            f"torch.backends.cudnn.benchmark = {bool(target.cudnn_search)}",
            f"torch.backends.cudnn.allow_tf32 = {bool(target.tf32)}",
            f"torch.backends.cuda.matmul.allow_tf32 = {bool(target.tf32)}",
        ]
    if target.channels_last:
        lines += [
            "last = {4: torch.channels_last, 5: torch.channels_last_3d}",
            "for x in (*model.parameters(), *model.buffers(), *inputs):",
            "    x.data = x.data.to(memory_format=last.get(x.dim(), torch.preserve_format))",
        ]
    if target.mode == "compile":
        lines.append("model = torch.compile(model, dynamic=False)")
    lines += ["with torch.inference_mode():", "    outputs = model(*inputs)"]
    if target.mode == "graph":
        lines += [
            "    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):",
            "        outputs = model(*inputs)",
            "graph.replay()  # after copying new values into inputs",
        ]
    return lines


def _exporting(target: Target, conversion: Conversion) -> list[str]:
    names = [f"input_{place}" for place in range(len(conversion.varying))]
    settings = f"input_names=names, opset_version={opset_for(target.precision)}"
    if conversion.traced:
        settings += ", dynamo=False"
    if any(conversion.varying) and conversion.traced:
        axes = dict(zip(names, map(list, conversion.varying), strict=True))
        settings += f", dynamic_axes={axes}"
    elif any(conversion.varying):
        each = "dict.fromkeys(axes, torch.export.Dim.DYNAMIC)"
        settings += f", dynamic_shapes=[{each} for axes in {list(conversion.varying)}]"
    values = "x" if target.on_cuda else "x.numpy()"  # NumPy has no bf16
    return [
        "import torch",
        *_placing(target, "cpu", conversion),
        'names = [f"input_{place}" for place in range(len(inputs))]',
        f'torch.onnx.export(model, inputs, "model.onnx", {settings})',
        f"feed = {{name: {values} for name, x in zip(names, inputs)}}",
    ]


def _quantizing(conversion: Conversion) -> list[str]:
    if not conversion.static:
        return [
            "from onnxruntime.quantization import quantize_dynamic",
            'quantize_dynamic("model.onnx", "int8.onnx", ["MatMul", "Attention", "LSTM"],',
            '                 extra_options={"EnableSubgraph": True})',
        ]
    lines, source = [], '"model.onnx"'
    if conversion.opset < PER_CHANNEL_OPSET:
        raised = f"onnx.version_converter.convert_version(onnx.load({source}), {PER_CHANNEL_OPSET})"
        lines, source = ["import onnx", f"raised = {raised}"], "raised"
    return [
        *lines,
        "from types import SimpleNamespace",
        "from onnxruntime.quantization import QuantType, quantize_static",
        "feeds = iter([feed])  # what was timed had up to 128 of your samples here",
        "reader = SimpleNamespace(get_next=lambda: next(feeds, None))",
        f'quantize_static({source}, "int8.onnx", reader, per_channel=True,',
        "                reduce_range=True, activation_type=QuantType.QUInt8)",
    ]


def _opening(target: Target, file: str) -> list[str]:
    name = '"CUDAExecutionProvider"' if target.on_cuda else '"CPUExecutionProvider"'
    lines = ["import onnxruntime"]
    if target.provider:
        lines.append("installed = {x.lower(): x for x in onnxruntime.get_available_providers()}")
        name = f"installed[{target.provider + 'executionprovider'!r}]"
    return [
        *lines,
        "options = onnxruntime.SessionOptions()",
        f"options.intra_op_num_threads = {target.threads}",
        f"providers = [({name}, {provider_options(target)})]",
        f'session = onnxruntime.InferenceSession("{file}", options, providers)',
    ]


def _running_on_cuda(target: Target) -> list[str]:
    return [
        "import torch",
        f'buffers = {{k: torch.as_tensor(x).to("{target.device}") for k, x in feed.items()}}',
        "torch.cuda.synchronize()",
        "binding = session.io_binding()",
        "for name, x in buffers.items():",
        "    binding.bind_ortvalue_input(name, onnxruntime.OrtValue.from_dlpack(x))",
        "for port in session.get_outputs():",
        f'    binding.bind_output(port.name, "cuda", {target.device_index})',
        "session.run_with_iobinding(binding)  # after copying new values into buffers",
        "outputs = [torch.from_dlpack(x) for x in binding.get_outputs()]",
    ]
