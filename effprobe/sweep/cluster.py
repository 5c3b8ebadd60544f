"""Hands the units of a sweep to Ray, which queues them, keeps them apart and retries them."""

import contextlib
import functools
import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from effprobe.errors import CannotRun, first_line, shortened
from effprobe.results.privacy import anonymous
from effprobe.scratch import scratch_folder
from effprobe.sweep.files import Files
from effprobe.sweep.hardware import Hardware, this_hardware
from effprobe.sweep.parts import Part
from effprobe.sweep.units import Failed, Unit, perform

_NODE_ID = "ray.io/node-id"
_RETRIES = 3
_POLL_S = 5.0
_ANSWER_S = 120.0


class Cluster:
    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._nodes: dict[Hardware, list[dict[str, Any]]] = defaultdict(list)
        nodes = [x for x in ray.nodes() if x["Alive"] and x["Resources"].get("CPU")]
        if not nodes:
            raise CannotRun("The cluster has no node with a CPU. Start one, and try again.")
        # Or Ray would hide from a task without GPUs which of them its node was given.
        unchanged = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}
        asking = ray.remote(runtime_env=unchanged)(this_hardware)
        asked = [asking.options(num_cpus=0, label_selector=_among([x])).remote() for x in nodes]
        try:
            for node, kind in zip(nodes, ray.get(asked, timeout=_ANSWER_S), strict=True):
                self._nodes[kind].append(node)
        except ray.exceptions.RayError as error:
            raise CannotRun(
                f"A node does not answer: {_last_line(error)} Install this effprobe on every node."
            ) from None

    @property
    def kinds(self) -> list[Hardware]:
        """Those with most nodes first."""
        return sorted(self._nodes, key=lambda kind: (-len(self._nodes[kind]), kind.label, kind.key))

    def work(
        self, units: Sequence[Unit], files: Files
    ) -> Iterator[tuple[Unit, list[Part | Failed]]]:
        ray = self._ray
        task, sent = ray.remote(_on_a_node), functools.cache(lambda x: ray.put(x.read_bytes()))
        pending = {}
        for unit in units:
            moved, needed = _packed(unit, files)
            nodes = self._nodes[unit.hardware]
            # Asking for all that a node has is what keeps every other task off it.
            whole = {x: max(node["Resources"].get(x, 0) for node in nodes) for x in ("CPU", "GPU")}
            placed = task.options(
                num_cpus=whole["CPU"],
                num_gpus=whole["GPU"],
                label_selector=_among(nodes),
                max_retries=_RETRIES,
            )
            pending[placed.remote(moved, {name: sent(x) for name, x in needed.items()})] = unit
        while pending:
            ready, _ = ray.wait(list(pending), timeout=_POLL_S)
            alive = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
            for reference, unit in list(pending.items()):
                if reference in ready:
                    yield pending.pop(reference), self._outcome(reference, unit)
                elif not ready and alive.isdisjoint(
                    x["NodeID"] for x in self._nodes[unit.hardware]
                ):
                    ray.cancel(reference)
                    lost = f"Every node with {unit.hardware.label} was lost."
                    yield pending.pop(reference), [Failed(unit.keys, lost)]

    def _outcome(self, reference: Any, unit: Unit) -> list[Part | Failed]:
        try:
            return list(self._ray.get(reference))
        except self._ray.exceptions.RayError as error:
            return [Failed(unit.keys, f"Ray gave it up: {_last_line(error)}")]


@contextlib.contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """`local` starts a cluster on loopback. A connection that the caller has is used as it is."""
    local = address.strip().lower() == "local"
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if local:  # the switch that keeps Ray off the machine's outer address, on Linux too
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    try:
        import ray
    except ModuleNotFoundError:
        raise CannotRun('--ray needs Ray. Add it with: pip install "ray>=2.49"') from None
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            own: dict[str, Any] = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
            try:
                ray.init(
                    "local" if local else address,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    **own if local else {},
                )
            except (OSError, ValueError, RuntimeError) as error:
                raise CannotRun(f"Cannot reach Ray at {address}: {first_line(error)}") from None
            stack.callback(ray.shutdown)
        yield Cluster(ray)


def _among(nodes: Sequence[dict[str, Any]]) -> dict[str, str]:
    return {_NODE_ID: f"in({','.join(node['NodeID'] for node in nodes)})"}


def _last_line(error: Exception) -> str:
    return anonymous(shortened(str(error).strip().rpartition("\n")[2]))


def _packed(unit: Unit, files: Files) -> tuple[Unit, dict[str, Path]]:
    """The unit as it reads in a node's own folder, and the files that go there."""
    needed: dict[str, Path] = {}
    folders = {Path.cwd(): "."}

    def moved(text: str) -> str:
        if not (bundle := files.bundle(text)):
            return text
        folder = folders.setdefault(bundle.root, f"./.outside-{len(folders)}")
        needed.update({f"{folder}/{name}": bundle.root / name for name in bundle.members})
        return bundle.text_in(folder)

    return unit.with_files(moved), needed


def _on_a_node(unit: Unit, files: dict[str, Any]) -> list[Part | Failed]:
    import ray

    with scratch_folder() as folder, contextlib.chdir(folder):
        for name, reference in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(ray.get(reference))
        return list(perform(unit, progress=False, node=ray.get_runtime_context().get_node_id()))
