"""Small real networks for tests, and some that misbehave."""

import os
import signal
import time
from dataclasses import dataclass

import numpy as np
import torch

from effprobe.backends.base import session_type
from effprobe.guidelines.catalog import GUIDELINES
from effprobe.guidelines.groups import Scope, lay_out
from effprobe.guidelines.guideline import pointwise
from effprobe.models.network import Network
from effprobe.models.stack import Stack
from effprobe.results.target import Target

TINY = Stack(pointwise(16), depth=2, size=8)


def groups_of(name, *, device="cpu", widths=(), size=56, depth=10, quick=False):
    scope = Scope(list(widths), size, depth, quick)
    return lay_out([GUIDELINES[name]], [Target(device=device)], scope, batch_given=True)


def models_of(group):
    cases = group.comparison()
    return {v.label: case.model for v, case in zip(group.variants, cases, strict=True)}


def open_session(model, target, seed=0):
    kind = session_type(target.backend)
    kind.check(target)
    kind.prepare(model, target, seed)
    return kind(model, target, seed, inspect=True)


def first_output(session):
    return next(iter(session.outputs().values()))


def output_of(model, target):
    session = open_session(model, target)
    session.runner(target.mode).call()
    return first_output(session).astype(np.float32)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@dataclass(frozen=True)
class Faulty:
    """Counts like any network, and does `how` when it is really run."""

    how: str

    onnx_file = scratch = None

    def network(self, seed):
        if self.how == "cannot be built":
            raise ValueError("no weights in /home/someone/secret project/w.pt")
        module = TINY.module(seed)
        module.register_forward_pre_hook(lambda _, inputs: self._misbehave(inputs[0]))
        return Network(module)

    def inputs(self, batch):
        return TINY.inputs(batch)

    def fingerprint(self):
        return repr(self)

    def _misbehave(self, x):
        if x.is_meta:
            return
        match self.how:
            case "segfaults":
                os.kill(os.getpid(), signal.SIGSEGV)
            case "is killed":
                os.kill(os.getpid(), signal.SIGKILL)
            case "exits":
                os._exit(7)
            case "hangs":
                time.sleep(3600)
            case "wants a petabyte":
                torch.empty(2**48, device=x.device)
            case "raises":
                raise RuntimeError("kernel [bold]refused")
            case "prints":
                os.write(1, b"noise")


class WithLiterals(torch.nn.Linear):
    """Its export spells out a device and a type."""

    def __init__(self):
        super().__init__(6, 6)
        self.table = torch.ones(6)

    def forward(self, x):
        steps = torch.arange(6, device=x.device).to(x.dtype)
        return super().forward(x.float().to(x.dtype) + steps * self.table)
