"""From what a user asks for to the targets that it means."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, get_args

from effprobe.backends.base import BACKENDS
from effprobe.errors import CannotRun, UsageError
from effprobe.options import choices, whole_numbers
from effprobe.results.target import Mode, Precision, Target

MAX_BATCH = 4096

_MAX_THREADS = 4096
_CONVERSIONS = ("compile", "int8")


@dataclass(frozen=True)
class Request:
    """Checked option values. An empty one leaves the choice to effprobe."""

    backend: list[str]
    device: list[str]
    mode: list[str]
    precision: list[str]
    batch: list[int]
    threads: list[int]
    channels_last: bool
    tf32: bool
    cudnn_search: bool
    provider: list[str]
    include_transfers: bool

    @classmethod
    def parse(
        cls,
        *,
        backend: str | Sequence[str] | None = None,
        device: str | Sequence[str] | None = None,
        mode: str | Sequence[str] | None = None,
        precision: str | Sequence[str] | None = None,
        batch: int | Sequence[int] | None = None,
        threads: int | Sequence[int] | None = None,
        channels_last: bool = False,
        tf32: bool = True,
        cudnn_search: bool = True,
        provider: str | Sequence[str] | None = None,
        include_transfers: bool = False,
        conversions: bool = False,
    ) -> "Request":
        """With `conversions`, compiling and quantizing are allowed too."""
        modes, precisions = (
            [word for word in get_args(kind) if conversions or word not in _CONVERSIONS]
            for kind in (Mode, Precision)
        )
        providers = (x.removesuffix("executionprovider") for x in choices("--provider", provider))
        request = cls(
            backend=choices("--backend", backend, list(BACKENDS)),
            device=list(dict.fromkeys(map(_device, choices("--device", device)))),
            mode=choices("--mode", mode, modes),
            precision=choices("--precision", precision, precisions),
            batch=whole_numbers("--batch", batch, 1, MAX_BATCH),
            threads=whole_numbers("--threads", threads, 1, _MAX_THREADS),
            channels_last=channels_last,
            tf32=tf32,
            cudnn_search=cudnn_search,
            provider=list(dict.fromkeys(providers)),
            include_transfers=include_transfers,
        )
        if include_transfers and set(request.device) <= {"cpu"}:
            raise UsageError(
                "--include-transfers times copies to a GPU, so it needs --device cuda."
            )
        if request.provider and "onnxruntime" not in (request.backend or BACKENDS):
            raise UsageError("--provider applies to --backend onnxruntime only.")
        if "graph" in request.mode and set(request.device) <= {"cpu"}:
            raise UsageError("--mode graph replays a CUDA graph, so it needs --device cuda.")
        if request.mode == ["graph"] and "cpu" in request.device:
            raise UsageError("--device cpu has no graph mode. Add --mode eager.")
        if channels_last and "torch" not in (request.backend or BACKENDS):
            raise UsageError("--channels-last applies to --backend torch only.")
        return request

    @classmethod
    def of(cls, options: Mapping[str, Any], *, conversions: bool = True) -> "Request":
        """From all the options of a verb."""
        own = (each.name for each in fields(cls))
        return cls.parse(**{x: options[x] for x in own if x in options}, conversions=conversions)

    def require_cores(self, cores: int) -> None:
        whole_numbers("--threads", self.threads, 1, cores)

    def keywords_for(self, target: Target) -> dict[str, Any]:
        """Those that ask for this one of its targets, and no other."""
        same = {"backend", "device", "mode", "precision", "threads", "channels_last", "provider"}
        return target.model_dump(include=same) | {
            "batch": target.batch if self.batch else None,
            "include_transfers": target.transfers,
            "tf32": target.tf32 is not False,
            "cudnn_search": target.cudnn_search is not False,
        }

    def as_options(self) -> dict[str, object]:
        options = asdict(self)
        for on_by_default in ("tf32", "cudnn_search"):
            options[f"no_{on_by_default}"] = not options.pop(on_by_default)
        return options

    def targets(self, default_cuda_batches: Sequence[int] = (1,)) -> list[Target]:
        targets = []
        for device in self.device or ["cpu"]:
            cuda = device != "cpu"
            modes = [m for m in self.mode or ("eager", "graph") if cuda or m != "graph"]
            for batch, precision, threads, backend, mode in itertools.product(
                self.batch or (default_cuda_batches if cuda else [1]),
                self.precision or ["fp32"],
                self.threads or [1],
                self.backend or BACKENDS,
                modes,
            ):
                settings = {
                    "backend": backend,
                    "device": device,
                    "mode": mode,
                    "precision": precision,
                    "batch": batch,
                    "threads": threads,
                    "channels_last": self.channels_last and backend == "torch",
                    "tf32": self.tf32 if cuda else None,
                    "cudnn_search": self.cudnn_search if cuda else None,
                }
                settings["transfers"] = self.include_transfers and cuda
                for name in self.provider if backend == "onnxruntime" and self.provider else [""]:
                    own = name in ("", device.partition(":")[0])
                    targets.append(
                        Target.model_validate(settings | {"provider": None if own else name})
                    )
        return list(dict.fromkeys(targets))

    def one_target(self, verb: str, usual_backend: str) -> Target:
        """On CUDA the usual mode is replay, in which a latency is that of the kernels."""
        for option, values in asdict(self).items():
            if isinstance(values, list) and len(values) > 1:
                raise UsageError(f"{verb} works on one target. Give --{option} once.")
        return replace(self, backend=self.backend or [usual_backend]).targets()[-1]

    def excuse(self, targets: Sequence[Target], refusals: Mapping[Target, str]) -> list[str]:
        """A line for each refusal, or `CannotRun` if they leave out something that was named."""
        working = [target for target in targets if target not in refusals]
        for target, reason in refusals.items():
            named = [
                option
                for option in ("backend", "device", "precision")
                if getattr(target, option) in getattr(self, option)
            ]
            served = all(
                any(getattr(other, option) == getattr(target, option) for other in working)
                for option in named
            )
            if not (working and served):
                raise CannotRun(reason)
        lines = (f"Skipped {target.backend}: {reason}" for target, reason in refusals.items())
        return list(dict.fromkeys(lines))


def contradiction(target: Target) -> str | None:
    """Why no machine could run it."""
    if target.mode == "compile" and target.backend != "torch":
        return "Only torch has a compile mode."
    if target.precision == "int8" and (target.backend != "onnxruntime" or target.on_cuda):
        return "int8 runs through ONNX Runtime on the CPU only."
    if target.mode == "graph" and target.provider:
        return "Graph mode needs the CUDA provider."
    return None


def _device(text: str) -> str:
    match = re.fullmatch(r"cpu|cuda(?::([0-9]{1,3}))?", text)
    if not match:
        raise UsageError(f"--device takes cpu, cuda or cuda:N, not {text!r}.")
    index = int(match[1] or 0)
    return f"cuda:{index}" if index else text.partition(":")[0]
