"""Downloads, from a stand-in for Zenodo on loopback."""

import hashlib
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from rnnp.data.sources.benchmark import BENCHMARKS, MINI
from rnnp.data.sources.source import SPLITS
from rnnp.errors import InputError
from rnnp.nets.backbone import Geometry
from support import source_of

GEOMETRY = Geometry(8, 9)
CLASSES = {split: MINI.classes[split][:1] for split in SPLITS}
FILES = {
    name: pickle.dumps(
        {"image_data": np.full((2, 8, 8, 3), n, "u1"), "class_dict": {CLASSES[split][0]: [0, 1]}}
    )
    for n, (split, name) in enumerate(zip(SPLITS, MINI.downloads, strict=True))
}
RECORD = "/api/records/7978538"
FIRST, SECOND, _ = URLS = [f"/records/7978538/files/{name}?download=1" for name in FILES]
PAGE = b"\n<!DOCTYPE html><html>Sign in</html>"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, body, length = self.server.replies[self.path]
        self.send_response(status)
        self.send_header("Content-Length", str(length or len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("RNNP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    small = replace(MINI, classes=CLASSES, images=dict.fromkeys(SPLITS, 2), per_class=2)
    monkeypatch.setitem(BENCHMARKS, MINI.name, small)
    files = [
        {"key": name, "size": len(data), "checksum": f"md5:{hashlib.md5(data).hexdigest()}"}
        for name, data in FILES.items()
    ]
    bodies = zip(
        [RECORD, *URLS], [json.dumps({"files": files}).encode(), *FILES.values()], strict=True
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies = {url: (200, body, None) for url, body in bodies}
        server.asked = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "mini"


@pytest.fixture
def config(server, folder):
    zenodo = f"http://127.0.0.1:{server.server_port}"
    return {"name": MINI.name, "path": str(folder), "download": True, "zenodo": zenodo}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_download_states_its_size_and_is_made_once(server, config, folder, capsys):
    source_of(config).check()
    assert not server.asked
    with ThreadPoolExecutor(3) as pool:
        stores = list(pool.map(lambda split: source_of(config).open(split, GEOMETRY), SPLITS))
    assert [store.classes for store in stores] == [tuple(CLASSES[split]) for split in SPLITS]
    assert contents(folder) == FILES
    assert server.asked == [RECORD, *URLS]
    assert f"{sum(map(len, FILES.values())) / 1000:.2f}kB" in capsys.readouterr().err


def test_a_download_to_the_cache_is_found_later(config):
    later = config | {"path": None, "download": False}
    assert not source_of(later).has_images
    first = source_of(config | {"path": None}).open("test", GEOMETRY)
    assert source_of(later).has_images
    assert source_of(later).open("test", GEOMETRY) == first


@pytest.mark.parametrize(
    ("url", "reply", "message"),
    [
        (FIRST, (200, PAGE, None), "HTML page"),
        (FIRST, (200, b"other", None), "checksum"),
        (FIRST, (200, b"x" * 9999, None), "larger than the record says"),
        (FIRST, (200, b"cut", 500), "failed"),
        (FIRST, (503, PAGE, None), "503"),
        (RECORD, (200, PAGE, None), "HTML page"),
        (RECORD, (200, b'{"files": []}', None), "size and checksum"),
    ],
)
def test_a_failed_download_leaves_nothing(server, config, folder, url, reply, message):
    server.replies[url] = reply
    with pytest.raises(InputError, match=message):
        source_of(config).open("test", GEOMETRY)
    assert not folder.exists()


def test_a_second_try_fetches_only_what_is_missing(server, config, folder):
    good, server.replies[SECOND] = server.replies[SECOND], (500, b"", None)
    with pytest.raises(InputError):
        source_of(config).open("test", GEOMETRY)
    (folder / f".{MINI.downloads[1]}.0123abcd.partial").write_bytes(b"left by a kill")
    server.replies[SECOND] = good
    source_of(config).open("test", GEOMETRY)
    assert contents(folder) == FILES
    assert server.asked.count(FIRST) == 1


def test_a_download_too_large_for_the_disk_never_starts(server, config):
    files = [{"key": name, "size": 10**18, "checksum": "md5:0"} for name in FILES]
    server.replies[RECORD] = (200, json.dumps({"files": files}).encode(), None)
    with pytest.raises(InputError, match="make room"):
        source_of(config).open("test", GEOMETRY)
    assert server.asked == [RECORD]
