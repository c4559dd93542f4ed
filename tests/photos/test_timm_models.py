"""Fitted models on timm's backbones, with a cache of our own in place of the Hub."""

import shutil
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image

from photo_support import COLOURS, make_photos, publish, save_photo
from rnnp import PhotoModel, embed_photos, fit_photos, predict_photos
from rnnp.errors import InputError
from rnnp.migration import upgraded_config, upgraded_metadata
from rnnp.nets.backbone import Geometry
from rnnp.nets.timm_backbone import timm_backbone
from rnnp.photos.embedding.encoder import Encoder
from support import read_json, rnnp

NAME = "test_vit.r160_in1k"
RELEASED = Path(__file__).parents[1] / "released/timm"


@pytest.fixture(autouse=True)
def hub(here, monkeypatch):
    def download(*arguments, **options):
        pytest.fail("The Hub was asked.")

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(here / "hub"))
    for module in huggingface_hub, timm.models._hub:
        monkeypatch.setattr(module, "hf_hub_download", download)
    monkeypatch.setenv("RNNP_CACHE", str(here / "cache"))
    publish(here / "hub")
    return here / "hub"


@pytest.fixture
def round_otherwise(monkeypatch):
    """Call it to resample position tables as another kind of CPU would."""
    resample = torch.nn.functional.interpolate
    return lambda: monkeypatch.setattr(
        torch.nn.functional, "interpolate", lambda *a, **k: resample(*a, **k) * (1 + 2e-7)
    )


def fit(backbone):
    photos = make_photos(Path("photos"))
    return fit_photos(photos, "m.safetensors", backbone=backbone, tester="linear", image_size=64)


def chances(model):
    photos = [save_photo(Path(f"new/{colour}.png"), colour, 9) for colour in COLOURS]
    answers = predict_photos(model, photos, top_k=4)  # `_none` may come before the three classes.
    return np.array([np.divide(each.confidences[-3:], each.familiarity) for each in answers])


@pytest.mark.parametrize("name", [NAME, f"hf-hub:timm/{NAME}"])
def test_a_model_opens_on_another_cpu_but_not_on_other_weights(name, hub, round_otherwise):
    fitted = fit(name)
    assert not any("network" in key for key in safetensors.torch.load_file("m.safetensors"))
    assert str(hub).encode() not in Path("m.safetensors").read_bytes()
    assert "network" not in vars(PhotoModel.load("m.safetensors").encoder)  # The cache knows it.
    round_otherwise()
    shutil.rmtree("cache")
    loaded = PhotoModel.load("m.safetensors")
    assert loaded.encoder.fingerprint != fitted.encoder.fingerprint
    np.testing.assert_allclose(chances(loaded), chances(fitted), atol=1e-4)
    publish(hub, seed=1)
    with pytest.raises(InputError, match="here differ"):
        PhotoModel.load("m.safetensors")


def test_a_model_opens_where_no_cache_can_be_written(hub, monkeypatch):
    fitted = fit(NAME)
    monkeypatch.setenv("RNNP_CACHE", "m.safetensors/cache")  # Not even root can make this folder.
    features = fitted.examples.features
    np.testing.assert_array_equal(
        PhotoModel.load("m.safetensors").classifier.predict_proba(features),
        fitted.classifier.predict_proba(features),
    )
    publish(hub, seed=1)
    with pytest.raises(InputError, match="here differ"):
        PhotoModel.load("m.safetensors")


def test_a_released_model_opens_on_another_cpu_and_keeps_its_crop(
    round_otherwise, monkeypatch, capsys
):
    own = timm.models._registry._model_pretrained_cfgs[NAME]
    monkeypatch.setattr(own, "crop_mode", "squash")
    round_otherwise()
    PhotoModel.load(RELEASED / "fitted.safetensors").save("new.safetensors")
    assert "taken on trust" in capsys.readouterr().err
    for model in RELEASED / "fitted.safetensors", "new.safetensors":
        np.testing.assert_allclose(chances(model), read_json(RELEASED / "answers.json"), atol=1e-4)
    assert timm_backbone(NAME).settings["crop_mode"] == "squash"
    assert PhotoModel.load("new.safetensors").encoder.framing == Geometry(64, 67, "bicubic")


def test_released_runs_keep_their_crop():
    stored = {"backbone": {"family": "timm"}, "model": {"name": "protonet"}}
    for upgraded in (
        upgraded_metadata(stored | {"format": 1}),
        upgraded_config(stored | {"corruption": "permute"}),
    ):
        assert upgraded["backbone"]["crop_mode"] == "center"


def test_a_model_from_a_folder_needs_neither_it_nor_its_path(hub):
    fitted = fit(f"local-dir:{publish(hub, crop_mode='border')}")
    shutil.rmtree(hub)
    assert str(hub).encode() not in Path("m.safetensors").read_bytes()
    np.testing.assert_array_equal(chances("m.safetensors"), chances(fitted))


@pytest.mark.parametrize("name", [NAME, f"hf-hub:timm/{NAME}"])
def test_a_packed_model_needs_no_download(name, hub):
    options = "--backbone", name, "--image-size", 64, "--tester", "nnp", "--pack-backbone"
    assert rnnp("fit", make_photos(Path("photos")), "-o", "m.safetensors", *options) == 0
    assert str(hub).encode() not in Path("m.safetensors").read_bytes()
    expected = chances(fit_photos("photos", backbone=name, image_size=64, tester="nnp"))
    shutil.rmtree(hub)
    shutil.rmtree("cache")
    PhotoModel.load("m.safetensors").save("again.safetensors")
    np.testing.assert_allclose(chances("again.safetensors"), expected, atol=1e-5)


def test_cached_photos_need_no_backbone_until_its_files_change(hub, monkeypatch):
    first = fit(NAME).classifier.support_
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "timm", None)
        Path("m.safetensors").unlink()
        np.testing.assert_array_equal(fit(NAME).classifier.support_, first)
    assert PhotoModel.load("m.safetensors").encoder.framing.max_aspect > 1
    not_yet_loaded = Encoder.named(NAME, 64)
    publish(hub, seed=1)
    with pytest.raises(InputError, match="has changed"):
        embed_photos(np.zeros((9, 9), np.uint8), backbone=not_yet_loaded)
    Path("m.safetensors").unlink()
    assert np.abs(fit(NAME).classifier.support_ - first).max() > 0.01


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_cropping_equals_timms_transform(hub, mode):
    publish(hub, "someone/model", crop_mode=mode, crop_pct=0.9, mean=(0.2, 0.4, 0.6))
    backbone = timm_backbone("hf-hub:someone/model", pretrained=False)
    config = timm.data.resolve_model_data_config(backbone.body)
    transform = timm.data.create_transform(**config, normalize=False)
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype="u1"))
    for size in (300, 200), (101, 333), (90, 90), (200, 185):
        expected = transform(noise.resize(size)).permute(1, 2, 0)
        np.testing.assert_array_equal(backbone.geometry.crop(noise.resize(size)), expected)
