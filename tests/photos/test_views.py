"""The backbones `small`, `siglip2` and `best`, and the descriptions of class names."""

import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from PIL import Image

from backbone_support import VIEWS, WORDS, publish_stand_ins, use_stand_ins
from photo_support import make_checkpoint, make_photos
from rnnp import PhotoModel, embed_photos, fit_photos, predict_photos
from rnnp.errors import InputError
from rnnp.nets import siglip, views
from rnnp.photos.embedding import embed, inference
from rnnp.photos.embedding.encoder import Encoder, checkpoint_named, download_note
from rnnp.util.console import say_once
from support import read_json, rnnp

PHOTO = np.random.default_rng(0).integers(256, size=(90, 160, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    hub = tmp_path_factory.mktemp("hub")
    return hub, publish_stand_ins(hub)


@pytest.fixture(autouse=True)
def reference(published, here, monkeypatch):
    hub, model = published
    use_stand_ins(hub, monkeypatch)
    monkeypatch.setenv("RNNP_CACHE", str(here / "cache"))
    with torch.no_grad():
        yield model


def go_offline(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", "empty")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("Asked."))


def test_small_is_the_class_token_and_then_the_inner_blocks_mean_patches():
    encoder = Encoder.named("small", 64)
    backbone, after = encoder.network.backbone, []
    vit = backbone.body.vit
    images = torch.tensor(encoder.framing.crop(Image.fromarray(PHOTO))).permute(2, 0, 1)[None]
    tokens = vit._pos_embed(vit.patch_embed((images - backbone.shift) / backbone.scale))
    for block in vit.blocks:
        after.append(vit.norm(tokens := block(tokens))[0])
    expected = torch.cat([after[-1][0], after[3][1:].mean(0), after[1][1:].mean(0)])
    np.testing.assert_allclose(embed_photos(PHOTO, backbone=encoder)[0], expected, atol=1e-4)
    assert (encoder.views, encoder.descriptions(["red"])) == (VIEWS[:3], None)


def test_siglip2_gives_what_transformers_does(reference):
    squashed = np.array(Image.fromarray(PHOTO).resize((224, 224), Image.Resampling.BILINEAR))
    images = torch.tensor(squashed).permute(2, 0, 1)[None] / 127.5 - 1
    expected = reference.vision_model(pixel_values=images).pooler_output
    np.testing.assert_allclose(embed_photos(PHOTO, backbone="siglip2"), expected, atol=1e-4)

    tokens = torch.zeros(1, 64, dtype=torch.long)
    tokens[0, :5] = torch.tensor([*map(WORDS.index, ["a", "photo", "of", "black", "bear"])])
    expected = reference.text_model(input_ids=tokens).pooler_output
    np.testing.assert_allclose(siglip.siglip2().describe(["Black_Bear"]), expected, atol=1e-4)


@pytest.mark.parametrize("size", [None, 100])
def test_best_is_small_and_then_siglip2(size):
    smooth = Image.fromarray(PHOTO[:3, :4]).resize((400, 300), Image.Resampling.BICUBIC)
    both, small, alone = (
        torch.tensor(embed_photos(smooth, backbone=name, image_size=size))
        for name in ("best", "small", "siglip2")
    )
    assert Encoder.named("best", size).views == VIEWS
    assert torch.equal(both[:, : -VIEWS[-1]], small)
    assert torch.cosine_similarity(both[:, -VIEWS[-1] :], alone) > 0.99


@pytest.mark.parametrize(
    ("first", "second", "networks"), [("best", "small", []), ("small", "best", ["siglip2"])]
)
def test_no_network_sees_a_photo_twice(first, second, networks, monkeypatch):
    embed_photos(PHOTO, backbone=first, image_size=64)
    run, ran = inference.embed, []
    monkeypatch.setattr(inference, "embed", lambda *a: ran.append(a[0].name) or run(*a))
    assert embed_photos(PHOTO, backbone=second, image_size=64).any()
    assert ran == networks


def test_only_a_part_that_rounding_would_spoil_runs_in_32_bits(monkeypatch, capsys):
    exact = embed_photos(PHOTO, backbone="best", image_size=64)
    monkeypatch.setenv("RNNP_PRECISION", "bfloat16")
    monkeypatch.setattr(inference.Inference, "is_faithful", lambda s, _: len(s._backbone.views) > 1)
    changed = embed_photos(PHOTO, backbone="best", image_size=64) != exact
    assert changed[:, : -VIEWS[-1]].any()
    assert not changed[:, -VIEWS[-1] :].any()
    assert "siglip2 runs in 32 bits" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("black_bear", "black bear"),
        ("BlackBear", "black bear"),
        ("012.Yellow_headed_Blackbird", "yellow headed blackbird"),
        ("03_wren", "wren"),
        ("n02085620-Chihuahua", "chihuahua"),
        ("Black-grass", "black grass"),
        ("Shepherd's Purse (young).", "shepherds purse young"),
        ("NoDefect", "no defect"),
        ("PCBDefect", "pcb defect"),
        ("GradeA", "grade a"),
        ("CaféNoir", "café noir"),
        ("SUVs", "suvs"),
        ("ID;mammalia;carnivora;felidae;lynx;rufus;bobcat", "bobcat"),
        ("f1856211-cfb7-4a5b-9158-c0f72fd09ee6;;;;;;blank", "blank"),
        ("aves;corvidae;;", "corvidae"),
        ("Home > Kitchen > Tea_Pots", "tea pots"),
        ("Aves|Strigidae|BarnOwl", "barn owl"),
        ("Animalia/Aves/Barn Owl", "barn owl"),
        ("bird::owl", "owl"),
        ("03157_Animalia_Chordata_Aves_Strigiformes_Strigidae_Bubo_bubo", "bubo bubo"),
        ("AC/DC", "ac dc"),
        ("\u201cRed\u2013winged\u201d", "red winged"),
        ("size > 50", "size > 50"),
        ("B-", "b-"),
        ("B+", "b+"),
        ("-1", "-1"),
        ("दाल", "दाल"),
        ("30_km_h", "30 km h"),
        ("2.5 inch", "2.5 inch"),
        ("iPhone", "iphone"),
        ("007", "007"),
        ("Gru\u0308nfink", "grünfink"),
    ],
)
def test_a_name_is_made_readable(name, words):
    assert siglip.prompt(name) == f"a photo of {words}"


def test_the_text_side_reads_only_new_texts(monkeypatch):
    encoder, read, texts = Encoder.named("best", 64), siglip.text_features, []
    monkeypatch.setattr(siglip, "text_features", lambda new: texts.append(new) or read(new))
    first = encoder.descriptions(["red", "black_bear"])
    again = encoder.descriptions(["akiec", "Red"], {"akiec": "Black bear."})
    encoder.descriptions(["red", "not text: \udce9"])
    assert [len(new) for new in texts] == [2, 1]
    np.testing.assert_array_equal(again["akiec"], first["black_bear"])
    np.testing.assert_array_equal(again["Red"], first["red"])
    assert first["red"].shape == (VIEWS[-1],)
    assert not np.allclose(*first.values())


def test_a_models_names_are_never_mixed_with_those_of_another_wording(monkeypatch):
    photos, options = make_photos(Path("photos")), {"image_size": 48, "tester": "nnp"}
    more = make_photos(Path("more"), {"red": "black"})
    with monkeypatch.context() as earlier:
        earlier.setattr(siglip, "PROMPT", "a photo of {}.")
        old = fit_photos(photos, "m", backbone="siglip2", **options)
    kept, grown = (fit_photos(["m", each]).classifier.descriptions for each in (photos, more))
    np.testing.assert_array_equal(kept["blue"], old.classifier.descriptions["blue"])
    np.testing.assert_array_equal(grown["blue"], old.encoder.descriptions(["blue"])["blue"])
    assert not np.allclose(kept["blue"], grown["blue"])


@pytest.mark.parametrize("name", views.NETWORKS)
def test_a_packed_model_needs_no_download_and_no_text_side(name, monkeypatch):
    photos = make_photos(Path("photos"))
    options = {"backbone": name, "image_size": 48, "tester": "nnp", "pack_backbone": True}
    expected = [a.confidences for a in predict_photos(fit_photos(photos, "m", **options), photos)]
    go_offline(monkeypatch)
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setenv("RNNP_CACHE", "another")
    answers = predict_photos(PhotoModel.load("m"), photos)
    np.testing.assert_allclose([answer.confidences for answer in answers], expected, atol=1e-4)


def test_a_download_is_announced_before_it_begins(monkeypatch, capsys):
    assert download_note("best") is download_note("resnet18") is None
    go_offline(monkeypatch)
    with pytest.raises(pytest.fail.Exception):
        Encoder.named("best")
    assert "1.6 GB, once. --backbone small needs 88.0 MB" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("backbone", "patience", "said"), [("best", 600, 0), ("best", -1, 1), ("small", -1, 0)]
)
def test_a_long_wait_suggests_a_quicker_backbone_once(
    backbone, patience, said, monkeypatch, capsys
):
    monkeypatch.setattr(embed, "PATIENCE", patience)
    say_once.cache_clear()
    embed_photos([PHOTO] * 40, backbone=backbone, image_size=32)
    assert capsys.readouterr().err.count("--backbone small takes about a third") == said


def test_a_folder_called_best_is_not_the_backbone(here):
    (here / "best").mkdir()
    make_checkpoint(here / "best/best.ckpt")
    assert checkpoint_named("best") is None
    assert checkpoint_named("./best") == checkpoint_named(Path("best")) == Path("best/best.ckpt")


def test_a_damaged_download_is_named(monkeypatch):
    Path("model.safetensors").write_bytes(b"cut short")
    monkeypatch.setattr(siglip.hub, "cached", lambda *_: Path("model.safetensors"))
    with pytest.raises(InputError, match="damaged: delete it"):
        siglip.siglip2()


def test_a_test_takes_siglip2(birds):
    words = "data=folder", f"data.path={birds}", "ways=2", "shots=2", "queries=2", "episodes=4"
    assert (
        rnnp("test", "backbone=siglip2", "backbone.image_size=32", *words, "hydra.run.dir=r") == 0
    )
    assert "SigLIP 2 was pre-trained" in str(read_json(Path("r/result.json")))
