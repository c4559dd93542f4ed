"""The figures printed in the RNNP paper (Mazumder, Singh and Namboodiri, WACV 2021)."""

import csv
from functools import cache
from pathlib import Path

from rnnp.errors import is_number
from rnnp.report.cells import Number
from rnnp.report.jobs import Job, Settings

NOTE = (
    "Published figures are the RNNP paper's (Mazumder et al., WACV 2021), for ResNet-12, each the "
    "best of 5 runs. They come from other weights and episodes, so they are only a reference."
)

# Each of the paper's ablations replaces one part of RNNP with another class.
PARTS = {
    "rnnp_hard": {"tester.assignment.class": ("Hard",)},
    "rnnp_across": {"tester.hybrids.class": ("AcrossClasses",)},
    "rnnp_gaussian": {"tester.hybrids.class": ("Gaussian",)},
    "rnnp_mixup": {"tester.hybrids.class": ("Mixup",)},
    "rnnp_cutmix": {"tester.hybrids.class": ("CutMix",)},
}

# These values count as the paper's. It gives no temperature, but its equations imply 1.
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
        "corruption": ("permute",),
        **PARTS.get(job.tester, {}),
    }
    key = settings["data"], settings["model"], tester, settings["noise"], settings["shots"]
    if (
        key not in _accuracies()
        or job.result.normalized
        or job.result.subject.left_out
        or not is_number(settings["queries"])
        or any(settings.get(key) not in values for key, values in required.items())
        or not all(is_papers(settings, key) for key in {*SETTINGS} & {*settings} - {*required})
    ):
        return None
    return _accuracies()[key]


@cache
def _accuracies() -> dict[tuple, Number]:
    """Read the paper's Tables 1 to 6, by data, model, tester, noise and shots."""
    _, *rows = csv.reader(Path(__file__).with_suffix(".csv").read_text().splitlines())
    return {
        (*names, float(noise), int(shots)): Number(float(accuracy), float(ci95))
        for *names, noise, shots, accuracy, ci95 in rows
    }
