"""Backbones from a Hub of our own, on loopback."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import huggingface_hub
import pytest
from huggingface_hub import constants

from photo_support import publish
from rnnp.errors import InputError
from rnnp.nets import siglip, views
from rnnp.nets.hub import WEIGHTS, fetch
from rnnp.photos.embedding.encoder import Encoder


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        content = self.server.files.get(name)
        self.server.asked.append(self.path)
        self.send_response(200 if content else 404)
        self.send_header("Content-Length", len(content or b""))
        self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
        self.send_header("X-Repo-Commit", "1" * 40)
        if not content:
            self.send_header(
                "X-Error-Code", "EntryNotFound" if self.server.files else "RepoNotFound"
            )
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD() or b""
        self.wfile.write(content[: self.server.most_bytes])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(here, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {file.name: file.read_bytes() for file in publish(here / "own").iterdir()}
        server.most_bytes, server.asked = None, []
        download, address = (
            huggingface_hub.hf_hub_download,
            f"http://127.0.0.1:{server.server_port}",
        )
        monkeypatch.setattr(
            huggingface_hub, "hf_hub_download", lambda *a, **k: download(*a, **k, endpoint=address)
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(here / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(huggingface_hub.file_download.time, "sleep", lambda _: None)
        monkeypatch.setenv("RNNP_CACHE", str(here / "cache"))
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["test_vit.r160_in1k", "hf-hub:someone/model"])
def test_a_download_that_breaks_off_gets_one_line_and_can_be_run_again(hub, name):
    hub.most_bytes = 5000
    with pytest.raises(InputError, match=r"\AThe download of .* broke off .* again.\Z"):
        Encoder.named(name, 32)
    hub.most_bytes = None
    assert Encoder.named(name, 32).views == [64]


@pytest.mark.parametrize("name", ["test_vit.r160_in1k", "hf-hub:someone/model"])
def test_a_download_that_holds_no_weights_is_named_and_can_be_replaced(hub, name):
    weights, hub.files["model.safetensors"] = hub.files["model.safetensors"], b"<html>Log in</html>"
    with pytest.raises(InputError, match="is damaged: delete it") as refusal:
        Encoder.named(name, 32)
    Path(str(refusal.value).partition(" is damaged")[0]).unlink()
    hub.files["model.safetensors"] = weights
    assert Encoder.named(name, 32).views == [64]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": json.dumps({"model_type": "dinov2"}).encode()}, "not a timm model"),
        ({"model.onnx": b"graph"}, "not a timm model"),
        ({"config.json": b'{"architecture": "test_vit"}'}, "has no model.safetensors"),
        ({}, "no public model someone/model"),
    ],
)
def test_a_model_that_timm_cannot_load_is_explained(hub, files, message):
    hub.files = files
    with pytest.raises(InputError, match=message):
        Encoder.named("hf-hub:someone/model")


def test_a_hub_name_without_its_prefix_is_explained(here):
    with pytest.raises(InputError, match="write hf-hub:someone/model"):
        Encoder.named("someone/model")


@pytest.mark.parametrize("model", [siglip.MODEL, f"timm/{views.DINOV2}"])
def test_a_built_in_backbone_ignores_later_revisions(hub, here, model):
    later = publish(here / "hub", model, seed=1) / WEIGHTS
    assert fetch(model, WEIGHTS).read_bytes() == hub.files[WEIGHTS] != later.read_bytes()
    assert all(re.search("/resolve/[0-9a-f]{40}/", path) for path in hub.asked)
