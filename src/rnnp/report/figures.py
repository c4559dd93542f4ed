"""A study's figures."""

from rnnp.report.documents import Picture
from rnnp.report.study import Study


def study_pictures(study: Study, prefix: str) -> list[Picture]:
    return []
