"""`effprobe.train`: a teacher, a network from scratch, or a student by attention transfer."""

import re
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from effprobe.backends import machine
from effprobe.backends.targets import Request
from effprobe.comparison.entrants import reference_to
from effprobe.data.image_sets import read_data
from effprobe.errors import UsageError
from effprobe.options import MAX_SEED, command_line, number, whole_number
from effprobe.report.progress import progress_bar
from effprobe.report.text import printable
from effprobe.report.training import Training, epoch_line
from effprobe.results.privacy import shareable_name, shareable_path
from effprobe.system import usable_cpus
from effprobe.training.batches import Batches, some_of
from effprobe.training.loop import Trainer
from effprobe.training.networks import student_of, teacher_of
from effprobe.training.ranks import joined
from effprobe.training.recipes import recipe_for
from effprobe.training.saving import Saving
from effprobe.verbs import turns
from effprobe.verbs.keeping import AnyPath, Stopwatch

_BETA = 1000.0


def train(
    model: object,
    *,
    data: AnyPath,
    download: str | None = None,
    teacher: AnyPath | None = None,
    beta: float | None = None,
    inputs: object = None,
    weights: AnyPath | None = None,
    trust: bool = False,
    recipe: str | None = None,
    epochs: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    weight_decay: float | None = None,
    augment: bool = True,
    images: int | None = None,
    device: str | None = None,
    precision: str | None = None,
    threads: int | None = None,
    seed: int = 0,
    out: AnyPath | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Training:
    """Train a classifier of images. A live module is trained in place.

    The keywords are the command line's options. After an interruption, the same call goes on.
    """
    watch = Stopwatch()
    request = Request.parse(device=device, precision=precision, threads=threads)
    target, seed = request.one_target("train", "torch"), whole_number("--seed", seed, 0, MAX_SEED)
    request.require_cores(usable_cpus())
    if beta is not None and teacher is None:
        raise UsageError("--beta weighs attention transfer, so it needs --teacher.")
    strength = _BETA if beta is None else number("--beta", beta, 0, 1e9)
    given = {
        "epochs": epochs,
        "batch": batch,
        "learning_rate": learning_rate,
        "weight_decay": weight_decay,
    }
    teacher_file, weights_file = (Path(x).expanduser() if x else None for x in (teacher, weights))

    with joined(target, threads) as ranks, ExitStack() as stack:
        with ranks.leader_first():
            found = read_data(data, download)
        if images is not None:
            kept = some_of(found, whole_number("--images", images, 2, 2**40), 0)
            found = replace(found, train=found.train.only(kept))
        student = student_of(model, inputs, found, seed, weights_file, trust=trust)
        tutor = teacher_of(teacher_file, student) if teacher_file else None
        plan = recipe_for(recipe, student.size, augment=augment, **given)
        if min(plan.batch, len(found.train)) < 2 * ranks.processes:
            raise UsageError(
                f"A batch needs at least 2 images for each of {ranks.processes} processes."
            )
        statistics = tutor.statistics if tutor else student.statistics or found.statistics
        batches = Batches(found, plan, student.size, statistics, seed, ranks.rank, ranks.processes)
        trainer = Trainer(
            student.module,
            tutor.module if tutor else None,
            batches,
            ranks,
            target.precision,
            strength,
        )
        name = printable(shareable_name(student.name))
        options = {
            "data": shareable_path(data),
            "teacher": teacher and shareable_path(teacher),
            "beta": beta,
            "input": None if inputs is None else f"1x3x{student.size}x{student.size}",
            "weights": weights and shareable_path(weights),
            "trust": trust,
            "recipe": recipe,
            **request.as_options(),
            **given,  # after the target's, whose batch is not the recipe's
            "no_augment": not augment,
            "images": images,
            "seed": seed or None,
        }
        command = command_line(["train", reference_to(model, name)], options)
        identity = {
            "model": student.start,
            "--data": found.fingerprint(),
            "order of --data": found.order(),
            "--teacher": tutor and tutor.fingerprint,
            "--beta": strength,
            "--input": student.size,
            **{f"--{key.replace('_', '-')}": x for key, x in plan if key != "name"},
            "--recipe": plan.name,
            "--precision": target.precision,
            "--seed": seed,
        }
        destination = Path(out or _usual_folder(name, taught=bool(tutor))).expanduser()
        saving = Saving(student, batches, trainer, identity, command)
        if ranks.leads:
            stack.enter_context(turns.training_in(destination))
        resumed = saving.take_up(destination, [model, teacher, weights], overwrite=overwrite)
        _run(trainer, saving, shown=progress and ranks.leads)
        result = Training(
            verb="train",
            command=command,
            started=watch.started,
            wall_s=watch.elapsed_s,
            interrupted=False,
            settings={
                "seed": seed,
                "device": target.device,
                "precision": target.precision,
                "processes": ranks.processes,
                "threads": ranks.threads,
                **({"beta": strength} if tutor else {}),
                **({"resumed": True} if resumed else {}),
            },
            machine=machine.describe(with_torch=True),
            notices=[*filter(None, [found.remark, student.remark])],
            model=student.reference or name,
            params=sum(each.numel() for each in student.module.parameters()),
            teacher=tutor.name if tutor else None,
            data=found.name,
            train_images=len(found.train),
            test_images=len(found.test),
            recipe=plan,
            epochs=trainer.epochs,
        )
        if ranks.leads:
            result._save_in(saving.folder)
    return result.kept_in(destination if ranks.leads else None)


def _run(trainer: Trainer, saving: Saving, *, shown: bool) -> None:
    first, batches = trainer.step, saving.batches
    if shown and first:
        print(f"Going on from step {first:,} of {trainer.steps:,}.", file=sys.stderr)
    with progress_bar(shown=shown) as on_progress:

        def on_step() -> None:
            on_progress("Training", (trainer.step - first) / (trainer.steps - first))
            if shown and trainer.step % batches.per_epoch == 0:
                print(epoch_line(trainer.epochs[-1], batches.recipe.epochs), file=sys.stderr)

        trainer.run(on_step, saving.save)


def _usual_folder(name: str, *, taught: bool) -> Path:
    """Hours of training are never left without a place to go."""
    stem = re.sub(r"\W+", "-", name).strip("-")[:60]
    return Path("results", f"train-{stem}{'-student' * taught}")
