"""The figures printed in the RNNP paper (Mazumder, Singh and Namboodiri, WACV 2021)."""

from rnnp.errors import is_number
from rnnp.report.cells import Number
from rnnp.report.jobs import Job, Settings

NOTE = (
    "Published figures are the RNNP paper's (Mazumder et al., WACV 2021), for ResNet-12, each the "
    "best of 5 runs. They come from other weights and episodes, so they are only a reference."
)

# (data, model, tester, noise): accuracy and its ± at 5 shots, then at 10.
ACCURACIES = {
    # Table 1
    ("mini_imagenet", "feat", "nnp", 0.0): (82.05, 0.14, 85.03, 0.44),
    ("mini_imagenet", "feat", "rnnp", 0.0): (82.76, 0.42, 85.52, 0.46),
    ("mini_imagenet", "feat", "nnp", 0.2): (76.67, 0.44, 82.23, 0.47),
    ("mini_imagenet", "feat", "rnnp", 0.2): (78.98, 0.42, 83.68, 0.43),
    ("mini_imagenet", "feat", "nnp", 0.4): (65.07, 0.58, 74.37, 0.60),
    ("mini_imagenet", "feat", "rnnp", 0.4): (70.97, 0.57, 79.72, 0.54),
    ("mini_imagenet", "protonet", "nnp", 0.0): (80.53, 0.14, 83.61, 0.45),
    ("mini_imagenet", "protonet", "rnnp", 0.0): (81.62, 0.45, 83.63, 0.47),
    ("mini_imagenet", "protonet", "nnp", 0.2): (75.57, 0.45, 80.91, 0.43),
    ("mini_imagenet", "protonet", "rnnp", 0.2): (76.72, 0.42, 81.69, 0.46),
    ("mini_imagenet", "protonet", "nnp", 0.4): (64.63, 0.55, 73.27, 0.57),
    ("mini_imagenet", "protonet", "rnnp", 0.4): (69.02, 0.60, 77.52, 0.58),
    # Table 2
    ("tiered_imagenet", "feat", "nnp", 0.0): (84.79, 0.16, 87.72, 0.46),
    ("tiered_imagenet", "feat", "rnnp", 0.0): (85.57, 0.45, 88.35, 0.43),
    ("tiered_imagenet", "feat", "nnp", 0.2): (80.07, 0.43, 85.35, 0.45),
    ("tiered_imagenet", "feat", "rnnp", 0.2): (81.69, 0.44, 86.52, 0.43),
    ("tiered_imagenet", "feat", "nnp", 0.4): (69.57, 0.58, 79.17, 0.55),
    ("tiered_imagenet", "feat", "rnnp", 0.4): (73.04, 0.59, 84.55, 0.54),
    ("tiered_imagenet", "protonet", "nnp", 0.0): (84.03, 0.16, 87.25, 0.45),
    ("tiered_imagenet", "protonet", "rnnp", 0.0): (84.77, 0.45, 87.25, 0.47),
    ("tiered_imagenet", "protonet", "nnp", 0.2): (80.23, 0.44, 84.95, 0.42),
    ("tiered_imagenet", "protonet", "rnnp", 0.2): (81.25, 0.46, 85.79, 0.45),
    ("tiered_imagenet", "protonet", "nnp", 0.4): (69.08, 0.54, 78.61, 0.59),
    ("tiered_imagenet", "protonet", "rnnp", 0.4): (72.35, 0.58, 82.54, 0.55),
    # Tables 3 to 6
    ("mini_imagenet", "feat", "rnnp_hard", 0.4): (70.63, 0.55, 79.23, 0.55),
    ("mini_imagenet", "feat", "rnnp_across", 0.4): (70.63, 0.60, 79.21, 0.56),
    ("mini_imagenet", "feat", "rnnp_gaussian", 0.4): (58.63, 0.59, 67.89, 0.60),
    ("mini_imagenet", "feat", "rnnp_mixup", 0.4): (66.34, 0.55, 75.92, 0.58),
    ("mini_imagenet", "feat", "rnnp_cutmix", 0.4): (69.23, 0.57, 78.45, 0.53),
    ("mini_imagenet", "feat", "coteaching_plus", 0.4): (59.34, 0.56, 68.23, 0.57),
    ("mini_imagenet", "feat", "jocor", 0.4): (59.89, 0.55, 68.56, 0.59),
}

# The paper's ablations of RNNP each replace one part of it with this class.
PARTS = {
    "rnnp_hard": {"tester.assignment.class": ("Hard",)},
    "rnnp_across": {"tester.hybrids.class": ("AcrossClasses",)},
    "rnnp_gaussian": {"tester.hybrids.class": ("Gaussian",)},
    "rnnp_mixup": {"tester.hybrids.class": ("Mixup",)},
    "rnnp_cutmix": {"tester.hybrids.class": ("CutMix",)},
}

# The values that count as the paper's. It gives no temperature; its equations imply 1.
SETTINGS: dict[str, tuple] = {
    "tester.alpha": (0.8,),
    "tester.beta": (None,),
    "tester.iterations": (3,),
    "tester.include_query": (True,),
    "tester.temperature": ("auto", 1),
    "tester.hybrids.class": ("Hybrids",),
    "tester.assignment.class": ("Soft",),
}


def is_papers(settings: Settings, key: str) -> bool:
    value = settings.get(key)
    mixes_all_classmates = key == "tester.beta" and value and value + 1 == settings["shots"]
    return mixes_all_classmates or value in SETTINGS.get(key, ())


def published_accuracy(job: Job, tester: str) -> Number | None:
    """Look up the paper's accuracy for `tester`, if the job ran in one of the paper's settings."""
    settings = job.settings
    required = {
        "split": ("test",),
        "ways": (5,),
        "shots": (5, 10),
        "corruption": ("permute",),
        **PARTS.get(job.tester, {}),
    }
    row = ACCURACIES.get((settings["data"], settings["model"], tester, settings["noise"]))
    if (
        row is None
        or job.result.normalized
        or job.result.subject.left_out
        or not is_number(settings["queries"])
        or any(settings.get(key) not in values for key, values in required.items())
        or not all(is_papers(settings, key) for key in {*SETTINGS} & {*settings} - {*required})
    ):
        return None
    return Number(row[0], row[1]) if settings["shots"] == 5 else Number(row[2], row[3])
