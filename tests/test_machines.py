"""Containers, Arm CPUs and awkward GPUs, from the files and answers that their systems give."""

import contextlib
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pynvml
import pytest
import tiny
import torch

import effprobe
from effprobe import containers, system
from effprobe.backends import machine
from effprobe.backends.card import Card
from effprobe.backends.placement import refuse_fall_back
from effprobe.cost.onnx.counter import size_nodes_of
from effprobe.errors import LeftOnCpu
from effprobe.models.inputs import Input
from effprobe.models.onnx_file import OnnxFile
from effprobe.results.target import Target
from effprobe.sweep.hardware import this_hardware
from effprobe.timing import tasks
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Settings

VERSION_2 = {
    "job/cpu.max": "150000 100000",
    "job/step/cpu.max": "max 100000",
    "job/memory.max": "1000",
    "job/memory.stat": "anon 300\nfile 600",
    "job/step/memory.max": "max",
    "job/step/memory.stat": "anon 100",
}
VERSION_1 = {
    "cpu/cpu.cfs_quota_us": "150000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "1000",
    "memory/memory.stat": "rss 5\ntotal_rss 300",
}


@pytest.mark.parametrize(
    ("membership", "files"),
    [("0::/job/step", VERSION_2), ("3:cpu,cpuacct:/docker/a\n2:memory:/docker/a", VERSION_1)],
    ids=["nested", "version 1"],
)
def test_a_containers_limits_are_seen(tmp_path, monkeypatch, membership, files):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(containers, "_GROUPS", tmp_path)
    monkeypatch.setattr(containers, "_MEMBERSHIP", tmp_path / "membership")
    assert (containers.cpu_quota(), containers.free_memory()) == (1.5, 700)
    with pytest.raises(effprobe.UsageError, match="--threads takes a whole number from 1 to 1"):
        effprobe.compare("wrn_10_1", threads=2)


def test_arm_cpus_of_one_size_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(system, "_CPU_INFO", tmp_path / "cpuinfo")
    kinds = []
    for part in ("0xd0c", "0xd40"):
        (tmp_path / "cpuinfo").write_text(f"CPU implementer\t: 0x41\nCPU part\t: {part}\n" * 2)
        kinds.append(this_hardware())
    assert kinds[0].key != kinds[1].key and "Arm CPU 0x41:0xd0c" in kinds[0].label


def with_cards(monkeypatch, *names):
    def handle(index):
        if names[index] is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return names[index]

    answers = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlDeviceGetCount": lambda: len(names),
        "nvmlDeviceGetHandleByIndex": handle,
        "nvmlDeviceGetName": str,
        "nvmlSystemGetDriverVersion": lambda: "580",
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)


def test_a_card_that_may_not_be_opened_is_passed_over(monkeypatch):
    with_cards(monkeypatch, None, "T4")
    assert machine.nvidia_cards() == ("580", ["T4"])


@pytest.mark.parametrize(("second", "kinds"), [("A100", 2), ("T4", 1)])
def test_a_sweep_tells_the_visible_card_from_an_unlike_one(monkeypatch, second, kinds):
    with_cards(monkeypatch, "T4", second)
    keys = set()
    for visible in "01":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        keys.add(this_hardware().key)
    assert len(keys) == kinds


def test_a_card_that_cudnn_refuses_is_still_described(monkeypatch):
    def refuse():
        raise RuntimeError("cuDNN is not compatible with devices with SM < 7.5")

    card = SimpleNamespace(name="V100", total_memory=2**34)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
    monkeypatch.setattr(torch.backends.cudnn, "version", refuse)
    assert [gpu.name for gpu in machine.describe(with_torch=True).gpus] == ["V100"]


def test_tf32_is_claimed_only_on_a_card_that_has_it(monkeypatch):
    def has_tf32(target, supervision):
        yield target.device == "cuda:1"

    monkeypatch.setattr(tasks, "has_tf32", has_tf32)
    asked = [Target(), Target(device="cuda", tf32=True), Target(device="cuda:1", tf32=True)]
    with Engine(Settings(), backends=()) as engine:
        assert [target.tf32 for target in engine.as_run(asked)] == [None, False, True]


def test_another_process_on_the_card_is_no_part_of_the_models_memory(monkeypatch):
    def own_bytes(*pids):
        listed = [SimpleNamespace(pid=pid, usedGpuMemory=n) for n, pid in enumerate(pids, 1)]
        monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda card: listed)
        return Card(None).own_bytes()

    assert [own_bytes(-1, os.getpid()), own_bytes(-1), own_bytes(-1, -2)] == [2, 1, None]


@pytest.mark.parametrize(
    ("on_cpu", "refused"),
    [(["Shape", "Cast", "Sqrt"], None), (["Equal"], "Equal"), (["Cast", "Cast"], "Cast")],
)
def test_only_nodes_that_work_out_sizes_may_stay_on_the_cpu(here, on_cpu, refused):
    body = """size = Shape<start=1>(x) wide = Cast<to=1>(size) scale = Sqrt(wide)
        same = Equal(x, seven) ones = Cast<to=1>(same) y = Div(ones, scale)"""
    file = tiny.onnx_file("a.onnx", "(uint8[1,T] x) => (float[1,T] y)", body, seven=np.uint8(7))
    known = size_nodes_of(OnnxFile.read(Path(file)), [Input("x", (1, 4096), "uint8")], 0)
    nodes = [SimpleNamespace(name="", op_type=op) for op in on_cpu]
    parts = [SimpleNamespace(ep_name=x, get_nodes=lambda: nodes) for x in ("GPU", "CPU")]
    session = SimpleNamespace(
        get_providers=lambda: ["GPU"], get_provider_graph_assignment_info=lambda: parts
    )
    with pytest.raises(LeftOnCpu, match=refused) if refused else contextlib.nullcontext():
        refuse_fall_back(session, "GPU", lambda: known)


def test_doctor_says_so_when_no_target_works(monkeypatch):
    def check_target(target, supervision):
        yield effprobe.CannotRun("Broken.")

    monkeypatch.setattr(tasks, "check_target", check_target)
    assert {check.problem for check in effprobe.doctor().checks} == {"Broken."}
