"""CIFAR-FS, FC100 and CUB in every layout, with their real class lists and two images a class."""

import io
import json
import pickle
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from rnnp.data.migration import recorded_classes
from rnnp.data.sources.benchmark import BENCHMARKS, CIFAR_FS, CUB, CUB_FEAT, FC100
from rnnp.data.sources.benchmark_copy import BenchmarkCopy
from rnnp.errors import InputError
from rnnp.labels.names import SPLITS
from rnnp.nets.backbone import Geometry
from rnnp.results import read_result
from support import BRIEFLY, rnnp

GEOMETRY = Geometry.of_feat(32)
CIFAR_100, SPECIES = sorted(CIFAR_FS.all_classes), sorted(CUB.all_classes)
FILENAMES = "a.png", "b.png"


@pytest.fixture(autouse=True)
def two_images_a_class(monkeypatch, here):
    monkeypatch.setenv("RNNP_CACHE", str(here / "cache"))
    for real in CIFAR_FS, FC100, CUB, CUB_FEAT:
        images = {split: 2 * len(real.classes[split]) for split in SPLITS}
        small = replace(real, images=images, per_class=real.per_class and 2)
        monkeypatch.setitem(BENCHMARKS, real.name, small)


@cache
def image(name, filename):
    rng = np.random.default_rng(list(f"{name}/{filename}".encode()))
    return rng.integers(256, size=(32, 32, 3), dtype="u1")


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def put_image(path, name, filename):
    Image.fromarray(image(name, filename)).save(content := io.BytesIO(), "PNG", compress_level=0)
    put(path, content.getvalue())


def class_folders(folder, names, filenames=FILENAMES):
    for name in names:
        for filename in filenames:
            put_image(folder / name / filename, name, filename)


# Each writer lays out at least the `test` split of a benchmark. CIFAR's own `train` part gets the
# later file name, so that a reader has to sort to give the same order as the others.
def cifar_pickles(root, _):
    folder = root / "cifar-100-python"
    put(folder / "meta", pickle.dumps({b"fine_label_names": [n.encode() for n in CIFAR_100]}))
    for part, filename in zip(("test", "train"), FILENAMES, strict=True):
        planes = [[image(name, filename)[..., colour] for colour in range(3)] for name in CIFAR_100]
        content = {
            b"filenames": [filename.encode()] * 100,
            b"fine_labels": list(range(100)),
            b"data": np.reshape(planes, (100, 3072)),
        }
        put(folder / part, pickle.dumps(content))


def cifar_folders(root, _):
    for part, filename in zip(("test", "train"), FILENAMES, strict=True):
        class_folders(root / "CIFAR-100-dataset" / part, CIFAR_100, [filename])


def bertinetto(root, _):
    class_folders(root / "cifar100" / "data", CIFAR_100)
    put(root / "cifar100/splits/bertinetto/test.txt", "\n".join(CIFAR_FS.classes["test"]).encode())


def metaoptnet(root, benchmark, number=CIFAR_100.index):
    rows = [(name, filename) for filename in FILENAMES for name in benchmark.classes["test"]]
    content = {
        "data": np.stack([image(*row) for row in rows]),
        "labels": [number(name) for name, _ in rows],
    }
    stem = {"cifar_fs": "CIFAR_FS", "fc100": "FC100"}[benchmark.name]
    put(root / stem / f"{stem}_test.pickle", pickle.dumps(content))


def split_folders(root, benchmark):
    class_folders(root / "test", benchmark.classes["test"])
    class_folders(root / "train", benchmark.classes["train"][:1])


def deepemd_folders(root, benchmark):
    class_folders(root / "meta-test", benchmark.classes["test"])


def cub_archive(root, _):
    class_folders(root / "CUB" / "CUB_200_2011" / "images", SPECIES)


def closer_look(root, benchmark, photos=None):
    photos = photos or root.parent / "elsewhere"
    class_folders(photos, benchmark.classes["test"])
    rows = [(name, filename) for name in benchmark.classes["test"] for filename in FILENAMES[::-1]]
    content = {
        "label_names": SPECIES,
        "image_names": [str(photos / name / filename) for name, filename in rows],
        "image_labels": [SPECIES.index(name) for name, _ in rows],
    }
    put(root / "novel.json", json.dumps(content).encode())


def closer_look_moved(root, benchmark):
    closer_look(root.parent / "old", benchmark, root.parent / "old/CUB_200_2011/images")
    shutil.move(root.parent / "old", root)


def feat(root, benchmark, images="images"):
    rows = ["filename, label, concept_label"]
    for name in benchmark.classes["test"]:
        for filename in FILENAMES:
            put_image(root / images / f"{name}_{filename}", name, filename)
            rows.append(f"{name}_{filename},{name}" + ",5" * 28)
    put(root / "split" / "test.csv", "\r\n".join([*rows, "", ""]).encode())


def feat_beside_its_tables(root, benchmark):
    feat(root / "cub", benchmark, images="")


LAYOUTS = {
    CIFAR_FS.name: [cifar_pickles, cifar_folders, bertinetto, metaoptnet, deepemd_folders],
    FC100.name: [cifar_pickles, cifar_folders, bertinetto, metaoptnet, split_folders],
    CUB.name: [cub_archive, closer_look, closer_look_moved, split_folders, feat],
    CUB_FEAT.name: [feat, feat_beside_its_tables, split_folders],
}


def open_test(name, root):
    return BenchmarkCopy(name, root).open("test", GEOMETRY)


@pytest.mark.parametrize(("name", "write"), [(n, w) for n in LAYOUTS for w in LAYOUTS[n]])
def test_every_layout_gives_the_same_classes_and_pixels(here, name, write):
    write(here / "data", BENCHMARKS[name])
    BenchmarkCopy(name, "data").check()
    store, classes = open_test(name, "data"), BENCHMARKS[name].classes["test"]
    assert list(store.classes) == classes
    expected = [image(each, filename) for each in classes for filename in FILENAMES]
    assert np.array_equal(store[torch.arange(len(store))].movedim(1, -1), expected)


@pytest.mark.parametrize(
    ("name", "write", "lost", "fault"),
    [
        ("cifar_fs", cifar_folders, "CIFAR-100-dataset/test/rose", "rose has 1"),
        ("fc100", bertinetto, "cifar100/data/otter", r"lacks 1 of the 20 classes \(otter\)"),
        ("cub", cub_archive, "CUB/CUB_200_2011/images/004.Groove_billed_Ani", "lacks 1 of the 50"),
    ],
)
def test_a_partial_copy_is_refused(here, name, write, lost, fault):
    write(here, BENCHMARKS[name])
    shutil.rmtree(lost)
    with pytest.raises(InputError, match=fault):
        open_test(name, here)


@pytest.mark.parametrize(
    ("held", "asked", "write"),
    [(CUB_FEAT, CUB, feat), (CUB, CUB_FEAT, split_folders), (CIFAR_FS, FC100, split_folders)],
)
def test_another_benchmarks_split_is_refused_and_named(here, held, asked, write):
    write(here, held)
    with pytest.raises(InputError, match=rf"use data={held.name}\.$"):
        open_test(asked.name, here)


def test_other_numbers_than_cifars_leave_the_classes_unnamed(here):
    metaoptnet(here, FC100, number=FC100.classes["test"].index)
    store = open_test("fc100", here)
    assert store.classes[:2] == ("class 0000", "class 0001")
    assert "doesn't name its classes" in store.notes[0]


@pytest.mark.parametrize(
    ("name", "write", "file"),
    [
        ("fc100", cifar_pickles, "cifar-100-python/train"),
        ("fc100", metaoptnet, "FC100/FC100_test.pickle"),
        ("cub", closer_look, "novel.json"),
        ("cub_feat", feat, "split/test.csv"),
    ],
)
@pytest.mark.parametrize("content", [b"", b"<html>\n<body>", pickle.dumps({"x": 1})])
def test_a_damaged_file_is_named(here, name, write, file, content):
    write(here / "data", BENCHMARKS[name])
    put(here / "data" / file, content)
    with pytest.raises(InputError, match=file.rpartition("/")[2]):
        open_test(name, "data")


def test_a_benchmark_with_no_download_says_where_to_get_it():
    with pytest.raises(InputError, match=r"data\.path=FOLDER.*Sha-Lab/FEAT"):
        BenchmarkCopy("cub_feat", download=True).check()


def test_the_splits_are_the_published_ones():
    sizes = {CIFAR_FS.name: [64, 16, 20], FC100.name: [60, 20, 20], CUB_FEAT.name: [100, 50, 50]}
    for name, expected in sizes.items():
        assert [len(BENCHMARKS[name].classes[split]) for split in SPLITS] == expected
    assert (len(CIFAR_100), FC100.all_classes) == (100, set(CIFAR_100))
    assert [int(name[:3]) for name in SPECIES] == list(range(1, 201))
    assert CUB.classes == {"train": SPECIES[::2], "val": SPECIES[1::4], "test": SPECIES[3::4]}
    assert CUB_FEAT.all_classes == set(SPECIES)
    totals = [sum(each.images.values()) for each in (CIFAR_FS, FC100, CUB, CUB_FEAT)]
    assert totals == [60_000, 60_000, 11_788, 11_788]


@pytest.mark.parametrize(
    ("trained", "tested", "write", "shared"),
    [(FC100, CIFAR_FS, metaoptnet, 11), (CUB_FEAT, CUB, split_folders, 24)],
)
def test_names_alone_tell_which_classes_were_trained_on(here, trained, tested, write, shared):
    write(here, tested)
    known = recorded_classes({"data": {"name": trained.name}})
    assert len(known.among(open_test(tested.name, here))) == shared


def test_a_model_of_cifar_fs_is_tested_on_the_rest_of_fc100(here):
    cifar_pickles(here, None)
    words = "ways=2", "shots=1", "queries=1", "episodes=2", "wandb.mode=disabled", "data.path=."
    assert rnnp("train", *words, *BRIEFLY, "data=cifar_fs", "hydra.run.dir=run") == 0
    assert rnnp("test", *words, "checkpoint=run", "data=fc100", "hydra.run.dir=tested") == 0
    subject = read_result("tested").subject
    assert subject.left_out == sorted({*CIFAR_FS.classes["train"]} & {*FC100.classes["test"]})
    assert len(subject.left_out) == 11
    assert subject.preprocessing["geometry"]["size"] == 32


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            "paths.cifar_fs=cifar-100-python paths.cub=CUB",
            {"cifar_fs": "cifar-100-python", "fc100": "cifar-100-python", "cub": "CUB"},
        ),
        ("data.path=.", {"cifar_fs": "", "fc100": "", "cub": ""}),
        ("data=cub data.path=CUB", {"cub": "CUB"}),
    ],
)
def test_the_cross_domain_experiment_takes_each_path_or_one(here, words, expected, capsys):
    cifar_pickles(here, None)
    class_folders(here / "CUB/images", SPECIES[:1])
    narrowed = "experiment=cross_domain", "noise=0", "tester=nnp"
    assert rnnp("test", *narrowed, *words.split(), "--cfg") == 0
    jobs = list(yaml.safe_load_all(capsys.readouterr().out))
    paths = {job["data"]["name"]: job["data"]["path"] for job in jobs}
    assert paths == {name: str(here / path) for name, path in expected.items()}
    assert {job["checkpoint"] for job in jobs} == {"bundled"}
