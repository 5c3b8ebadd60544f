"""Figures that the two ShuffleNet papers print for networks that effprobe can build.

ImageNet at 224 x 224. Speeds and most errors are from table 8 of arXiv 1807.11164, and the errors
of ShuffleNet v1 with other than three groups from table 2 of arXiv 1707.01083.
"""

from collections.abc import Iterable

from effprobe.models.subject import Subject
from effprobe.results.comparison import PublishedSpeed, Scores
from effprobe.results.profile import CATEGORIES

# Top-1 error in percent, batches of 8 per second on a GPU, and images per second on ARM.
_FIGURES: dict[str, tuple[float, ...]] = {
    "shufflenet_v2_x0_5": (39.7, 417, 57.0),
    "shufflenet_v2_x1_0": (30.6, 341, 24.4),
    "shufflenet_v2_x1_5": (27.4, 255, 11.8),
    "shufflenet_v2_x2_0": (25.1, 217, 6.7),
    "shufflenet_v1_g3_x0_5": (43.2, 347, 56.8),
    "shufflenet_v1_g3_x1_0": (32.6, 213, 21.8),
    "shufflenet_v1_g3_x1_5": (28.5, 164, 10.3),
    "shufflenet_v1_g3_x2_0": (26.3, 133, 6.4),
    "mobilenet_v2": (28.0, 180, 8.9),
    "shufflenet_v1_g1_x1_0": (33.6,),
    "shufflenet_v1_g2_x1_0": (32.7,),
    "shufflenet_v1_g4_x1_0": (32.8,),
    "shufflenet_v1_g8_x1_0": (32.4,),
    "shufflenet_v1_g8_x0_5": (42.3,),
}


def published_for(subjects: Iterable[Subject]) -> tuple[Scores | None, dict[str, PublishedSpeed]]:
    figures: dict[str, tuple[float, ...] | None] = {}
    for subject in subjects:
        found = _FIGURES.get(_as_published(subject))
        figures[subject.name] = figures.get(subject.name, found) and found
    known = {name: each for name, each in figures.items() if each}
    scores = Scores(
        title="Published top-1 accuracy on ImageNet, %",
        higher_is_better=True,
        published=True,
        values={name: round(100 - each[0], 1) for name, each in known.items()},
    )
    speeds = {
        name: PublishedSpeed(gpu_batches_per_s=each[1], arm_images_per_s=each[2])
        for name, each in known.items()
        if len(each) > 1
    }
    return (scores if len(known) > 1 else None), (speeds if len(speeds) > 1 else {})


# Figure 2 of the ShuffleNet v2 paper, in percent of the time, with "data" and "shuffle" added up.
_TIME_SHARES: dict[str, dict[str, tuple[float, ...]]] = {
    "shufflenet_v1_g3_x1_0": {"GPU": (50, 15, 20 + 5, 10), "ARM": (87, 4, 1 + 0, 8)},
    "mobilenet_v2": {"GPU": (54, 23, 22, 1), "ARM": (89, 10.5, 0.3, 0.2)},
}


def published_shares(subjects: Iterable[Subject]) -> dict[str, dict[str, dict[str, float]]]:
    return {
        subject.name: {
            platform: dict(zip(CATEGORIES, x, strict=True)) for platform, x in found.items()
        }
        for subject in subjects
        if (found := _TIME_SHARES.get(_as_published(subject)))
    }


def _as_published(subject: Subject) -> str:
    """Its usual name, if it is as the papers had it: no other classes, input size or weights."""
    usual = [each.sizes[1:] for each in subject.inputs_at_any_batch()] == [(3, 224, 224)]
    return (usual and getattr(subject.source, "standard", None)) or ""
