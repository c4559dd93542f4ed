import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from rnnp.data.cache import cached_features, save_values
from rnnp.data.listing import Listing, Source, of_files
from rnnp.data.store import open_store
from rnnp.errors import InputError
from rnnp.nets.backbone import Geometry
from rnnp.nets.conv4 import conv4
from rnnp.util.fingerprint import fingerprint

GEOMETRY = Geometry.of_feat(16)
IMAGES = np.random.default_rng(0).integers(256, size=(5, 16, 16, 3), dtype="u1")
SORTED = IMAGES[[1, 3, 0, 2, 4]]


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("RNNP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "images"


def source(classes="babab", reads=None, fail_at=None):
    def read(row):
        if row == fail_at:
            raise KeyboardInterrupt
        if reads is not None:
            reads.append(row)
        return Image.fromarray(IMAGES[row])

    return Source(lambda: classes, lambda: Listing(list(classes), read))


def test_images_are_grouped_by_class_and_keep_their_order():
    store = open_store(source(), GEOMETRY)
    assert (store.counts, store.labels.tolist()) == ({"a": 2, "b": 3}, [0, 0, 1, 1, 1])
    rows = torch.tensor([[4, 0], [1, 2]])
    assert np.array_equal(store[rows].movedim(-3, -1), SORTED[rows.numpy()])


def test_the_fingerprint_is_of_pixels_and_grouping_but_not_names():
    store = open_store(source(), GEOMETRY)
    assert store.fingerprint == fingerprint([2, 3], *SORTED)
    assert store.fingerprint == open_store(source("yxyxy"), GEOMETRY).fingerprint
    assert store.fingerprint != open_store(source("babac"), GEOMETRY).fingerprint


def test_jobs_that_ask_together_decode_once():
    reads = []
    with ThreadPoolExecutor(4) as pool:
        stores = list(pool.map(lambda _: open_store(source(reads=reads), GEOMETRY), range(4)))
    assert reads == [0, 1, 2, 3, 4]
    assert all(store == stores[0] for store in stores)


def test_an_interrupted_build_leaves_no_store(cache):
    with pytest.raises(KeyboardInterrupt):
        open_store(source(fail_at=3), GEOMETRY)
    assert {path.suffix for path in cache.iterdir()} <= {".lock"}
    assert len(open_store(source(), GEOMETRY)) == 5


def test_another_geometry_or_a_changed_file_gets_another_store(tmp_path):
    Image.fromarray(IMAGES[0]).save(file := tmp_path / "a.png")
    files = partial(of_files, tmp_path, lambda: [("a", file)], None)
    first = open_store(files(), GEOMETRY)
    assert open_store(files(), Geometry(8, 9))[torch.tensor(0)].shape == (3, 8, 8)
    Image.new("RGB", (16, 16)).save(file)
    assert open_store(files(), GEOMETRY).fingerprint != first.fingerprint


def half_zeroed(content):
    return content[: len(content) // 2].ljust(len(content), b"\0")


DAMAGES = {"zeroed": half_zeroed, "cut": lambda content: content[:5], "empty": lambda _: b""}


def test_deleted_pixels_are_rebuilt():
    open_store(source(), GEOMETRY).path.unlink()
    assert open_store(source(), GEOMETRY).path.read_bytes() == SORTED.tobytes()


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("suffix", [".uint8", ".json", ".crc32"])
def test_a_damaged_store_is_rebuilt(suffix, damage):
    store = open_store(source(), GEOMETRY)
    whole = (file := store.path.with_suffix(suffix)).read_bytes()
    file.write_bytes(DAMAGES[damage](whole))
    assert open_store(source(), GEOMETRY) == store
    assert file.read_bytes() == whole


def test_damage_that_opening_misses_stops_the_read_and_is_mended_next_time(monkeypatch):
    monkeypatch.setattr("rnnp.data.store.SPOT_CHECKS", 1)
    path = open_store(source(), GEOMETRY).path
    path.write_bytes(half_zeroed(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        open_store(source(), GEOMETRY)[torch.tensor([0, 4])]
    assert open_store(source(), GEOMETRY).path.read_bytes() == SORTED.tobytes()


@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_features_are_embedded_again(damage, has_checksum):
    values, written = np.random.default_rng(0).random((5, 64), "f4"), []

    def embed(path):
        written.append(path)
        save_values(path, values)

    arguments = open_store(source(), GEOMETRY), np.arange(5), conv4(16), "32-true", embed
    cached_features(*arguments)
    if not has_checksum:
        written[0].with_suffix(".crc32").unlink()
    cached_features(*arguments)
    (path,) = written
    path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert np.array_equal(cached_features(*arguments).values, values)


def test_a_store_too_large_for_the_disk_is_refused_before_decoding(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(InputError, match="RNNP_CACHE"):
        open_store(source(fail_at=0), GEOMETRY)


def test_a_store_goes_to_another_process_without_its_pixels():
    store = open_store(source(), GEOMETRY)
    image = store[torch.tensor(0)]
    assert len(pickled := pickle.dumps(store)) < IMAGES.nbytes / 4
    assert torch.equal(pickle.loads(pickled)[torch.tensor(0)], image)
