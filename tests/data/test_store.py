import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from rnnp.data.sources.source import Files, Listing, Source
from rnnp.data.store import open_store
from rnnp.errors import InputError
from rnnp.fingerprint import fingerprint
from rnnp.nets.backbone import Geometry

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

    return Source(classes, lambda: Listing(list(classes), read))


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
    files = Files(tmp_path, lambda: [("a", file)], None)
    first = open_store(files.source(), GEOMETRY)
    assert open_store(files.source(), Geometry(8, 9))[torch.tensor(0)].shape == (3, 8, 8)
    Image.new("RGB", (16, 16)).save(file)
    assert open_store(files.source(), GEOMETRY).fingerprint != first.fingerprint


def test_deleted_pixels_are_rebuilt_and_truncated_ones_refused():
    store = open_store(source(), GEOMETRY)
    store.path.unlink()
    assert open_store(source(), GEOMETRY).path.read_bytes() == SORTED.tobytes()
    store.path.write_bytes(b"short")
    with pytest.raises(InputError, match="cut short"):
        open_store(source(), GEOMETRY)


def test_a_store_too_large_for_the_disk_is_refused_before_decoding(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(InputError, match="RNNP_CACHE"):
        open_store(source(fail_at=0), GEOMETRY)


def test_a_store_goes_to_another_process_without_its_pixels():
    store = open_store(source(), GEOMETRY)
    image = store[torch.tensor(0)]
    assert len(pickled := pickle.dumps(store)) < IMAGES.nbytes / 4
    assert torch.equal(pickle.loads(pickled)[torch.tensor(0)], image)
