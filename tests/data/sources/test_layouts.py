"""The ImageNet benchmarks, cut down to a few small images, and one's own folder, in each layout."""

import io
import os
import pickle
import shutil
import struct
from collections import OrderedDict, defaultdict
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from rnnp.data.sources.benchmark import BENCHMARKS, MINI, TIERED
from rnnp.data.sources.benchmark_copy import BenchmarkCopy
from rnnp.data.sources.flat import read_table
from rnnp.data.sources.own_folder import OwnFolder
from rnnp.data.sources.pickles import read_pickle
from rnnp.errors import InputError
from rnnp.labels.names import SPLITS
from rnnp.nets.backbone import Geometry
from rnnp.util.console import say_once
from support import rnnp, source_of

SIZE, PER_CLASS = 8, 3
GEOMETRY = Geometry(SIZE, SIZE + 1)
CLASSES = {
    "train": ["n01440764", "n01443537", "n01484850", "n02012849"],
    "val": ["n02099267", "n02099429"],
    "test": ["n03126707", "n03314780", "n07565083"],
}
IMAGES = {
    name: np.random.default_rng(int(name[1:])).integers(
        256, size=(PER_CLASS, SIZE, SIZE, 3), dtype="u1"
    )
    for names in CLASSES.values()
    for name in names
}


@pytest.fixture(autouse=True)
def small_benchmarks(monkeypatch, tmp_path):
    monkeypatch.setenv("RNNP_CACHE", str(tmp_path / "cache"))
    totals = {split: len(names) * PER_CLASS for split, names in CLASSES.items()}
    for real, per_class in (MINI, PER_CLASS), (TIERED, None):
        small = replace(real, classes=CLASSES, images=totals, per_class=per_class)
        monkeypatch.setitem(BENCHMARKS, real.name, small)


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / "données, a=1").mkdir()
    return folder


def png(image):
    Image.fromarray(image).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


class Python2Pickler(pickle._Pickler):
    """Writes text and bytes alike as Python 2's `str`, and NumPy's old module names."""

    def save_string(self, value):
        data = value if isinstance(value, bytes) else value.encode()
        self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)

    dispatch = pickle._Pickler.dispatch | {bytes: save_string, str: save_string}


def python2(value):
    Python2Pickler(content := io.BytesIO(), 2).dump(value)
    return content.getvalue().replace(b"numpy._core", b"numpy.core")


# Each writer takes a split as {class: images}.
def tables(root, split, classes, folder=""):
    rows = []
    for name, images in classes.items():
        for number, image in enumerate(images, 1):
            put(root / "images" / f"{name}{number:08}.png", png(image))
            rows.append(f"{name}{number:08}.png,{name}\n")
    put(root / folder / f"{split}.csv", "".join(["filename,label\n", *rows[::-1]]).encode())


def tables_in_split(root, split, classes):
    tables(root, split, classes, "split")


def split_folders(root, split, classes):
    for name, images in classes.items():
        for number, image in enumerate(images):
            put(root / split / name / f"{number}.PNG", png(image))


def imagenet(root, split, classes):
    split_folders(root, "train", classes | {"n09999999": IMAGES["n01440764"]})


def mini_ren(root, split, classes, dumps=pickle.dumps):
    names = list(classes)[::-1]
    rows = iter(range(100))
    content = {
        "image_data": np.concatenate([classes[name] for name in names]),
        "class_dict": {name: [next(rows) for _ in classes[name]] for name in names},
    }
    put(root / f"mini-imagenet-cache-{split.replace('val', 'validation')}.pkl", dumps(content))


def mini_ren_python2(root, split, classes):
    mini_ren(root / "miniImagenet", split, classes, python2)


def interleaved(classes):
    order = sorted((n, label) for label, v in enumerate(classes.values()) for n in range(len(v)))
    groups = list(classes.values())
    return np.stack([groups[label][n] for n, label in order]), [label for _, label in order]


def mini_gidaris(root, split, classes, **more):
    images, labels = interleaved(classes)
    phase = split.replace("train", "train_phase_train")
    content = {"data": images, "labels": [label + 98 for label in labels], **more}
    put(root / f"miniImageNet_category_split_{phase}.pickle", python2(content))


def mini_gidaris_with_names(root, split, classes):
    classes = dict(reversed(classes.items()))
    mini_gidaris(
        root, split, classes, catname2label={name: n for n, name in enumerate(classes, 98)}
    )


def tiered_feat(root, split, classes, save=np.savez):
    images, labels = interleaved(classes)
    save(root / f"{split}_images.npz", images=images[..., ::-1])
    put(root / f"{split}_labels.pkl", python2({"labels": list(np.array(labels))}))


def tiered_feat_compressed(root, split, classes):
    tiered_feat(root, split, classes, np.savez_compressed)


def tiered_ren(root, split, classes):
    classes = dict(reversed(classes.items()))
    images, labels = interleaved(classes)
    as_opencv_encodes = [np.frombuffer(png(image), "u1")[:, None] for image in images]
    content = {"label_specific": np.array(labels, "i4"), "label_specific_str": list(classes)}
    put(root / "tiered-imagenet" / f"{split}_images_png.pkl", python2(as_opencv_encodes))
    put(root / "tiered-imagenet" / f"{split}_labels.pkl", python2(content))


def tiered_zenodo(root, split, classes):
    images, labels = interleaved(classes)
    put(root / f"tiered-imagenet-{split}_images_png.pkl", pickle.dumps(list(map(png, images))))
    put(root / f"tiered-imagenet-{split}_labels.pkl", pickle.dumps({"label_specific": labels}))


FOLDERS = [split_folders, imagenet]
MINIS = [
    tables,
    tables_in_split,
    mini_ren,
    mini_ren_python2,
    mini_gidaris,
    mini_gidaris_with_names,
    *FOLDERS,
]
TIEREDS = [tiered_feat, tiered_feat_compressed, tiered_ren, tiered_zenodo, *FOLDERS]
LAYOUTS = [(MINI.name, write) for write in MINIS] + [(TIERED.name, write) for write in TIEREDS]


def whole(split):
    return {name: IMAGES[name] for name in CLASSES[split]}


def lay_out(root, write, name=MINI.name, **changed):
    for split in SPLITS:
        write(root, split, changed.get(split, whole(split)))
    return {"name": name, "path": str(root)}


def pixels(store):
    return store[torch.arange(len(store))].movedim(1, -1).numpy()


@pytest.mark.parametrize(
    ("name", "write"), [*LAYOUTS, ("folder", tables), ("folder", split_folders)]
)
def test_every_layout_gives_the_same_pixels(root, tmp_path, name, write):
    config = lay_out(root, write, name)
    reference = lay_out(tmp_path / "reference", tables)
    source_of(config).check()
    for split in SPLITS:
        store = source_of(config).open(split, GEOMETRY)
        assert np.array_equal(pixels(store), np.concatenate(list(whole(split).values())))
        assert store.fingerprint == source_of(reference).open(split, GEOMETRY).fingerprint


@pytest.mark.parametrize(("name", "write"), LAYOUTS)
@pytest.mark.parametrize("lost", ["class", "image"])
def test_a_partial_copy_is_refused(root, name, write, lost):
    classes = whole("test")
    last, images = classes.popitem()
    config = lay_out(
        root, write, name, test=classes | ({last: images[1:]} if lost == "image" else {})
    )
    with pytest.raises(InputError, match=r"is not .*ImageNet's test split.*whole copy"):
        source_of(config).open("test", GEOMETRY)


def test_a_store_of_a_partial_copy_does_not_pass_as_the_benchmark(root):
    config = lay_out(root, tables, "folder", test=dict(list(whole("test").items())[1:]))
    assert len(source_of(config).open("test", GEOMETRY).classes) == 2
    with pytest.raises(InputError, match=r"lacks 1 of the 3 classes \(n03126707\)"):
        source_of(config | {"name": MINI.name}).open("test", GEOMETRY)


def test_files_that_a_table_lists_must_exist(root):
    config = lay_out(root, tables)
    (root / "images" / "n0312670700000002.png").unlink()
    with pytest.raises(InputError, match=r"lacks 1 of the 9 files.*n0312670700000002"):
        source_of(config).open("test", GEOMETRY)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        *((name, write) for name in (MINI.name, "folder") for write in (tables, split_folders)),
        (MINI.name, mini_ren),
        (TIERED.name, tiered_ren),
    ],
)
def test_overlapping_splits_are_refused(root, name, write):
    borrowed = {name: IMAGES[name] for name in ("n02099267", "n01440764")}
    with pytest.raises(InputError, match=r"overlap.*n01440764"):
        source_of(lay_out(root, write, name, val=borrowed)).open("val", GEOMETRY)


def test_classes_named_in_words_get_their_ids():
    tiered = BENCHMARKS[TIERED.name]
    assert tiered.identify("train", ["crane", "tench, Tinca tinca"]) == ["n02012849", "n01440764"]
    assert tiered.identify("test", ["crane", "goldfish"]) == ["n03126707", "n01443537"]
    assert tiered.identify("test", ["crane", "no such thing"]) is None


def test_a_copy_without_class_ids_says_so(root):
    for write, notes in (mini_gidaris, 1), (mini_ren, 0):
        config = lay_out(root / write.__name__, write)
        assert len(source_of(config).open("val", GEOMETRY).notes) == notes


def test_the_tables_choose_minis_images_from_imagenet(root):
    other = IMAGES["n01440764"][0]
    for split in SPLITS:
        for name, (first, second, third) in whole(split).items():
            numbered = {7: other, 9: first, 10: second, 99: other, 100: third}
            for number, image in numbered.items():
                put(root / "train" / name / f"{name}_{number}.JPEG", png(image))
            put(root / "val" / name / "ILSVRC2012_val_00000001.JPEG", png(other))
    config = {"name": MINI.name, "path": str(root)}
    store = source_of(config).open("val", GEOMETRY)
    assert "aren't the benchmark's choice" in store.notes[0]

    rows = [f"{name}{place:08}.jpg,{name}" for name in CLASSES["val"] for place in (2, 3, 5)]
    (root / "val.csv").write_text("\n".join(["filename,label", *rows]))
    store = source_of(config).open("val", GEOMETRY)
    assert np.array_equal(pixels(store), np.concatenate(list(whole("val").values())))
    assert not store.notes


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";") + ";\n\n",
        lambda text: "Validation\n\n" + text.replace("filename,label", '"Filename", "Label"'),
        lambda text: "".join(f"{n},{line} \n" for n, line in enumerate(text.splitlines())),
    ],
)
def test_a_table_may_be_saved_by_a_spreadsheet(root, resave):
    config = lay_out(root, tables)
    clean = source_of(config).open("val", GEOMETRY)
    put(root / "val.csv", resave((root / "val.csv").read_text()).encode())
    assert source_of(config).open("val", GEOMETRY).fingerprint == clean.fingerprint


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_of_every_protocol_load(root, protocol):
    array = np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3))
    content = OrderedDict(a=array, b=defaultdict(list, c=[np.int64(3)]), d=np.array(["né"]))
    put(root / "a.pkl", pickle.dumps(content, protocol))
    loaded = read_pickle(root / "a.pkl")
    assert (loaded["a"].tolist(), loaded["b"], loaded["d"][0]) == (array.tolist(), {"c": [3]}, "né")


def test_a_pickle_cannot_run_code(root):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(root / "ran"),)

    put(root / "mini-imagenet-cache-test.pkl", pickle.dumps({"image_data": MakesAFolder()}))
    with pytest.raises(InputError, match=r"would call.*mkdir"):
        source_of({"name": MINI.name, "path": str(root)}).open("test", GEOMETRY)
    assert not (root / "ran").exists()


@pytest.mark.parametrize(
    ("name", "write", "file"),
    [
        (MINI.name, mini_ren, "mini-imagenet-cache-test.pkl"),
        (TIERED.name, tiered_feat, "test_images.npz"),
        (TIERED.name, tiered_feat, "test_labels.pkl"),
    ],
)
@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda _: b"<html>", lambda _: pickle.dumps({"x": 1})],
)
def test_a_damaged_file_is_named(root, name, write, file, damage):
    config = lay_out(root, write, name)
    put(root / file, damage((root / file).read_bytes()))
    with pytest.raises(InputError, match=file):
        source_of(config).open("test", GEOMETRY)


def test_a_flipped_bit_in_an_archive_is_noticed(root):
    config = lay_out(root, tiered_feat, TIERED.name)
    content = bytearray((root / "test_images.npz").read_bytes())
    content[900] ^= 1
    put(root / "test_images.npz", content)
    with pytest.raises(InputError, match="damaged"):
        source_of(config).open("test", GEOMETRY)


def test_missing_data_gets_both_remedies(root):
    assert not source_of({"name": MINI.name, "path": None, "download": False}).has_images
    for path in None, str(root), str(root / "absent"):
        for use in (
            lambda config: source_of(config).check(),
            lambda config: source_of(config).open("test", GEOMETRY),
        ):
            with pytest.raises(InputError, match=r"data\.path=FOLDER.*data\.download=true"):
                use({"name": MINI.name, "path": path})


@pytest.fixture
def own(root):
    split_folders(root, "", {f"class {n}": IMAGES["n01440764"][:1] for n in range(30)})
    return {"name": "folder", "path": str(root)}


def dealt(config):
    return [set(source_of(config).open(split, GEOMETRY).classes) for split in SPLITS]


def test_a_seeded_split_is_a_partition_that_only_its_seed_changes(own, root):
    train, val, test = dealt(own)
    assert (len(train), len(val), len(test), len(train | val | test)) == (18, 6, 6, 30)
    assert dealt(own | {"seed": 1})[2] != test
    moved = shutil.copytree(root, root.with_name("moved"))
    assert dealt(own | {"path": str(moved)}) == [train, val, test]


def test_a_whole_folder_can_be_the_test_split(own):
    assert len(source_of(own | {"test_share": 1}).open("test", GEOMETRY).classes) == 30
    with pytest.raises(InputError, match=r"no classes in a train split.*data\.test_share"):
        source_of(own | {"test_share": 1}).open("train", GEOMETRY)


def test_classes_may_lie_deeper(root):
    for alphabet in "Greek", "Latin":
        split_folders(root, alphabet, {"a": IMAGES["n01440764"]})
    config = {"name": "folder", "path": str(root), "depth": 2, "test_share": 1}
    assert source_of(config).open("test", GEOMETRY).counts == {"Greek/a": 3, "Latin/a": 3}


def test_stray_files_are_skipped_and_all_unreadable_images_are_named(own, root):
    config = own | {"test_share": 1}
    clean = source_of(config).open("test", GEOMETRY)
    for stray in "class 0/._0.PNG", "class 0/Thumbs.db", "class 0/a.txt", "__MACOSX/a/._b.png":
        put(root / stray, b"junk")
    assert source_of(config).open("test", GEOMETRY) == clean

    put(root / "class 1" / "empty.jpg", b"")
    put(root / "class 2" / "cut.png", png(IMAGES["n01440764"][0])[:99])
    (root / "class 3" / "link.png").symlink_to("gone.png")
    with pytest.raises(InputError, match=r"\(3\).*empty\.jpg.*cut\.png.*link\.png"):
        source_of(config).open("test", GEOMETRY)


def test_an_empty_class_is_named_whichever_split_gets_it(own, root):
    (root / "nothing").mkdir()
    for seed in range(4):
        with pytest.raises(InputError, match="nothing has 0 images"):
            source_of(own | {"seed": seed}).check()
    with pytest.raises(InputError, match="nothing has 0 images"):
        source_of(own | {"test_share": 1}).open("test", GEOMETRY)


@pytest.mark.parametrize(
    ("classes", "stray", "settings", "remark"),
    [
        ("", ".22 LR", {"test_share": 1}, "Left out .22 LR (a leading dot"),
        ("test", "test/.22 LR", {}, ".22 LR (a leading dot"),
        ("test", "owl", {}, "Left out owl (it is in no split"),
        ("Greek", "Latin", {"test_share": 1, "depth": 2}, "Latin (it has no class folders"),
        ("test", "test/b", {"test_share": 1}, "data.test_share=1 has no effect"),
    ],
)
def test_what_plays_no_part_is_named(root, classes, stray, settings, remark, capsys):
    say_once.cache_clear()
    split_folders(root, classes, {"a": IMAGES["n01440764"]})
    put(root / stray / "1.png", png(IMAGES["n01440764"][0]))
    put(root / classes / ".git/HEAD", b"")
    notes = OwnFolder(root, **settings).locate("test").notes
    (said,) = capsys.readouterr().err.splitlines()
    assert remark in said
    assert said in notes


@pytest.mark.parametrize("command", ["train", "test checkpoint=bundled"])
def test_a_share_is_refused_when_the_splits_are_given(root, command, here, capsys):
    split_folders(root, "test", {"a": IMAGES["n01440764"]})
    assert rnnp(*command.split(), "data=folder", f"data.path={root}", "data.test_share=1") == 1
    assert "data.test_share has no effect" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"path": None}, r"needs data\.path"),
        ({"path": "absent"}, "no folder"),
        ({"test_share": 20}, "test_share=20"),
        ({"depth": 2}, "0 class folders"),
    ],
)
def test_bad_settings_are_refused(own, change, message):
    with pytest.raises(InputError, match=message):
        source_of(own | change).check()


def test_the_real_benchmarks_have_their_published_sizes():
    assert [len(MINI.classes[split]) for split in SPLITS] == [64, 16, 20]
    assert [len(TIERED.classes[split]) for split in SPLITS] == [351, 97, 160]
    assert (len(MINI.all_classes), len(TIERED.all_classes)) == (100, 608)
    assert (sum(MINI.images.values()), sum(TIERED.images.values())) == (60_000, 779_165)


@pytest.mark.parametrize(
    ("name", "kind"),
    [(MINI.name, BenchmarkCopy), (TIERED.name, BenchmarkCopy), ("folder", OwnFolder)],
)
def test_the_config_files_hold_the_defaults(name, kind):
    config = yaml.safe_load((Path(__file__).parents[3] / f"conf/data/{name}.yaml").read_text())
    assert config.pop("_target_") == f"{kind.__module__}.{kind.__name__}"
    assert config == {field.name: field.default for field in fields(kind)} | {"name": name}


def test_an_unquoted_comma_does_not_merge_two_classes(tmp_path):
    (tmp_path / "test.csv").write_text("filename,label\n1.jpg,owl, barn\n2.jpg,owl, snowy\n")
    with pytest.raises(InputError, match=r"Line 2 .* more cells"):
        read_table(tmp_path / "test.csv")
