"""The lines of code that put a model on a target."""

from effprobe.backends.export import opset_for
from effprobe.backends.onnx_sessions import cuda_options
from effprobe.results.target import DTYPE_NAMES, Target


def code_for(target: Target, *, from_file: bool, static: bool) -> list[str]:
    """They start from `model` and a tuple `inputs`, or from "model.onnx" and a dict `feed`."""
    if target.backend == "torch":
        return ["import torch", *_placing(target), *_through_torch(target)]
    lines = [] if from_file else _exporting(target)
    file = "model.onnx"
    if target.precision == "int8":
        lines, file = lines + _quantizing(static=static), "int8.onnx"
    return lines + _through_onnx_runtime(target, file)


def _placing(target: Target, *, on_device: bool = True) -> list[str]:
    moves = [f'"{target.device}"'] * (target.on_cuda and on_device)
    if target.precision in ("fp16", "bf16"):
        moves.append(f"torch.{DTYPE_NAMES[target.precision]}")
    lines = ["model = model.eval()" + f".to({', '.join(moves)})" * bool(moves)]
    if moves:
        whole = f'x.to("{target.device}")' if target.on_cuda and on_device else "x"
        cast = f"x.to({', '.join(moves)}) if x.is_floating_point() else {whole}"
        lines.append(f"inputs = tuple({cast} for x in inputs)")
    return lines


def _through_torch(target: Target) -> list[str]:
    lines = ["torch.backends.cudnn.benchmark = True"] * bool(target.cudnn_search)
    lines += ["torch.backends.cuda.matmul.allow_tf32 = True"] * bool(target.tf32)
    lines += [f"torch.set_num_threads({target.threads})"] * (not target.on_cuda)
    if target.channels_last:
        lines += [
            "last = torch.channels_last",
            "model = model.to(memory_format=last)",
            "inputs = tuple(x.to(memory_format=last) if x.dim() == 4 else x for x in inputs)",
        ]
    lines += ["model = torch.compile(model, dynamic=False)"] * (target.mode == "compile")
    lines += ["with torch.inference_mode():", "    outputs = model(*inputs)"]
    if target.mode == "graph":
        lines += [
            "    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):",
            "        outputs = model(*inputs)",
            "graph.replay()  # after copying new values into inputs",
        ]
    return lines


def _exporting(target: Target) -> list[str]:
    opset = opset_for(target.precision)
    return [
        "import torch",
        *_placing(target, on_device=False),
        f'program = torch.onnx.export(model, inputs, "model.onnx", opset_version={opset})',
        "feed = {port.name: x.numpy() for port, x in zip(program.model.graph.inputs, inputs)}",
    ]


def _quantizing(*, static: bool) -> list[str]:
    if not static:
        return [
            "from onnxruntime.quantization import quantize_dynamic",
            'quantize_dynamic("model.onnx", "int8.onnx", ["MatMul", "Attention", "LSTM"])',
        ]
    return [
        "from types import SimpleNamespace",
        "from onnxruntime.quantization import QuantType, quantize_static",
        "feeds = iter([feed])  # better: a few hundred real ones",
        "reader = SimpleNamespace(get_next=lambda: next(feeds, None))",
        'quantize_static("model.onnx", "int8.onnx", reader, per_channel=True,',
        "                reduce_range=True, activation_type=QuantType.QUInt8)",
    ]


def _through_onnx_runtime(target: Target, file: str) -> list[str]:
    provider = (
        ("CUDAExecutionProvider", cuda_options(target))
        if target.on_cuda
        else "CPUExecutionProvider"
    )
    lines = [
        "import onnxruntime",
        "options = onnxruntime.SessionOptions()",
        f"options.intra_op_num_threads = {target.threads}",
        f"providers = [{provider!r}]",
        f'session = onnxruntime.InferenceSession("{file}", options, providers)',
    ]
    if not target.on_cuda:
        return [*lines, "outputs = session.run(None, feed)"]
    place = f'"cuda", {target.device_index}'
    return [
        *lines,
        "binding = session.io_binding()",
        "upload = onnxruntime.OrtValue.ortvalue_from_numpy",
        f"values = {{name: upload(x, {place}) for name, x in feed.items()}}",
        "for name, value in values.items():",
        "    binding.bind_ortvalue_input(name, value)",
        "for port in session.get_outputs():",
        f"    binding.bind_output(port.name, {place})",
        "session.run_with_iobinding(binding)  # after values[name].update_inplace(new)",
        "outputs = binding.copy_outputs_to_cpu()",
    ]
