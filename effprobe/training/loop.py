"""The one training loop."""

import contextlib
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Any

import torch
from torch import Tensor, nn

from effprobe.backends.tensors import with_channels_last
from effprobe.errors import CannotRun
from effprobe.models.network import results_in
from effprobe.results.target import DTYPE_NAMES, Precision
from effprobe.results.training import Epoch
from effprobe.training import attention
from effprobe.training.batches import Batch, Batches
from effprobe.training.ranks import Ranks
from effprobe.training.recipes import MOMENTUM, learning_rate

SAVE_EVERY_S = 60.0
# Looking at the loss makes the GPU wait, and the processes meet.
_STEPS_BETWEEN_CHECKS = 10


class Trainer:
    def __init__(
        self,
        student: nn.Module,
        teacher: nn.Module | None,
        batches: Batches,
        ranks: Ranks,
        precision: Precision,
        beta: float,
    ) -> None:
        self.student, self._teacher = _placed(student, ranks), teacher and _placed(teacher, ranks)
        self._batches, self._ranks, self._precision, self._beta = batches, ranks, precision, beta
        recipe = batches.recipe
        self._optimizer = torch.optim.SGD(
            student.parameters(), recipe.learning_rate, MOMENTUM, weight_decay=recipe.weight_decay
        )
        self._scaler = torch.amp.GradScaler(ranks.device.type, enabled=precision == "fp16")
        self.steps = recipe.epochs * batches.per_epoch
        self.step = 0
        self.epochs: list[Epoch] = []
        self._epoch_s = 0.0
        # This epoch's images, right answers, cross-entropy and attention loss.
        self._sums = torch.zeros(4, dtype=torch.float64, device=ranks.device)

    def state(self) -> dict[str, Any]:
        """Every process must call it."""
        return {
            "step": self.step,
            "epochs": [each.model_dump() for each in self.epochs],
            "epoch_s": self._epoch_s,
            "sums": self._ranks.total(self._sums),
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
        }

    def restore(self, weights: Any, state: dict[str, Any]) -> None:
        self.student.load_state_dict(weights)
        self._optimizer.load_state_dict(state["optimizer"])
        self._scaler.load_state_dict(state["scaler"])
        self.step, self._epoch_s = state["step"], state["epoch_s"]
        self.epochs = [Epoch.model_validate(each) for each in state["epochs"]]
        self._sums.copy_(torch.tensor(state["sums"], dtype=torch.float64) * self._ranks.leads)

    def run(self, on_step: Callable[[], None], save: Callable[[], None]) -> None:
        shared = self._ranks.shared(_Logits(self.student))
        saved_at = began = monotonic()
        for batch in self._prefetched():
            self._learn(shared, *self._tensors(batch))
            self.step += 1
            self._epoch_s += monotonic() - began
            ends_epoch = self.step % self._batches.per_epoch == 0
            if ends_epoch or self.step % _STEPS_BETWEEN_CHECKS == 0:
                self._require_finite()
                if ends_epoch:
                    self._end_epoch()
                if ends_epoch or self._ranks.as_the_leader(monotonic() - saved_at > SAVE_EVERY_S):
                    save()
                    saved_at = monotonic()
            on_step()
            began = monotonic()

    def _prefetched(self) -> Iterator[Batch]:
        with ThreadPoolExecutor(1) as thread:
            coming = thread.submit(self._batches.train, self.step)
            for step in range(self.step, self.steps):
                ready, coming = coming, thread.submit(self._batches.train, step + 1)
                yield ready.result()

    def _learn(self, shared: nn.Module, images: Tensor, labels: Tensor) -> None:
        self._seed_dropout()
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate(self._batches.recipe, self.step / self.steps)
        shared.train()
        transfer = images.new_zeros(())
        with self._mixed(), contextlib.ExitStack() as stack:
            ours = stack.enter_context(attention.watching(self.student)) if self._teacher else []
            logits = shared(images)
            if self._teacher:
                with attention.watching(self._teacher) as theirs, torch.no_grad():
                    self._teacher(images)
                transfer = attention.attention_loss(ours, theirs, self._beta)
        entropy = nn.functional.cross_entropy(logits.float(), labels)
        self._optimizer.zero_grad()
        self._scaler.scale(entropy + transfer).backward()
        self._scaler.step(self._optimizer)
        self._scaler.update()
        right = (logits.argmax(1) == labels).double().mean()
        means = torch.stack([torch.ones_like(right), right, entropy.detach(), transfer.detach()])
        self._sums += len(labels) * means

    def _seed_dropout(self) -> None:
        seed = hash((self._batches.seed, self.step, self._ranks.rank))
        on_cuda = self._ranks.device.type == "cuda"
        (torch.cuda.manual_seed if on_cuda else torch.default_generator.manual_seed)(seed)

    def _require_finite(self) -> None:
        if not all(map(math.isfinite, self._ranks.total(self._sums))):
            raise CannotRun(
                f"The loss stopped being finite by step {self.step:,}. Lower --learning-rate."
            )

    @torch.no_grad()
    def _end_epoch(self) -> None:
        self._ranks.take_leaders_statistics(self.student)
        self.student.eval()
        tested = torch.zeros_like(self._sums[:3])
        for images, labels in map(self._tensors, self._batches.test()):
            with self._mixed():
                logits = results_in(self.student(images))[0].float()
            tested[0] += len(labels)
            tested[1] += (logits.argmax(1) == labels).sum()
            tested[2] += nn.functional.cross_entropy(logits, labels, reduction="sum")
        seen, right, entropy, transfer = self._ranks.total(self._sums)
        test_images, test_right, test_entropy = self._ranks.total(tested)
        self.epochs.append(
            Epoch(
                epoch=len(self.epochs) + 1,
                learning_rate=self._optimizer.param_groups[0]["lr"],
                train_loss=entropy / seen,
                attention_loss=transfer / seen if self._teacher else None,
                train_accuracy=100 * right / seen,
                test_loss=test_entropy / test_images if math.isfinite(test_entropy) else None,
                test_accuracy=100 * test_right / test_images,
                train_s=self._epoch_s,
            )
        )
        self._sums.zero_()
        self._epoch_s = 0.0

    def _tensors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        images, labels = (torch.from_numpy(each).to(self._ranks.device) for each in batch)
        return images, labels

    def _mixed(self) -> torch.autocast:
        mixed = self._precision != "fp32"
        dtype = getattr(torch, DTYPE_NAMES[self._precision]) if mixed else None
        return torch.autocast(self._ranks.device.type, dtype, mixed)


class _Logits(nn.Module):
    """Only the first output is trained, so processes must not wait for gradients of the others."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, images: Tensor) -> Tensor:
        return results_in(self.module(images))[0]


def _placed(module: Any, ranks: Ranks) -> nn.Module:
    placed: nn.Module = module.to(ranks.device)._apply(with_channels_last)
    return placed.eval()
