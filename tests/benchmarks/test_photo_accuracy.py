import pytest

import photo_accuracy
from photo_support import TINY


@pytest.mark.usefixtures("coloured_photos")
@pytest.mark.parametrize(
    ("question", "last"), [("frames", "| half height"), ("precision", "| bfloat16")]
)
def test_it_answers_each_question(question, last, capsys):
    options = "--per-class", "6", "--splits", "2", "--dtype", "bfloat16"
    photo_accuracy.main([question, "photos", *options, *TINY])
    assert capsys.readouterr().out.splitlines()[-1].startswith(last)
