"""From photos to features: what the backbone sees of them, and what else is noted."""

import hashlib
import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps

from photo_support import make_checkpoint, make_photos, publish
from rnnp import PhotoModel, embed_photos, fit_photos, predict_photos
from rnnp.errors import InputError
from rnnp.nets.timm_backbone import timm_backbone
from rnnp.photos.embedding import embed, inference, inputs
from rnnp.photos.embedding.embed import embed_files
from rnnp.photos.embedding.encoder import CPU, Encoder
from rnnp.photos.embedding.framing import WholeFrame, whole_frame
from rnnp.util.devices import has_onednn, quickest_dtype

ON_X86 = pytest.mark.skipif(not has_onednn(CPU), reason="8 bits need an x86 CPU")


@pytest.fixture(autouse=True)
def _own_cache(here, monkeypatch):
    monkeypatch.setenv("RNNP_CACHE", str(here / "cache"))


@pytest.fixture
def conv(here):
    return Encoder.named(make_checkpoint(here / "tiny.ckpt"))


@pytest.fixture
def vit(here):
    return Encoder.named(f"local-dir:{publish(here / 'hub', depth=2)}", 64)


def noise(width, height, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def saved(pixels, name, **options):
    Image.fromarray(pixels).save(name, **options)
    return Path(name)


def cosines(first, second):
    return torch.cosine_similarity(torch.tensor(first), torch.tensor(second)).numpy()


@pytest.mark.parametrize("kind", ["conv", "vit"])
def test_every_edge_of_a_photo_is_seen(kind, request):
    frames = np.zeros((5, 90, 160, 3), np.uint8)
    frames[1, :3] = frames[2, -3:] = frames[3, :, :3] = frames[4, :, -3:] = 255
    photos = [saved(frame, f"{n}.png") for n, frame in enumerate(frames)]
    blank, *marked = embed_photos(photos, backbone=request.getfixturevalue(kind))
    assert all(np.abs(each - blank).max() > 1e-4 for each in marked)


def test_a_photos_features_do_not_depend_on_its_batch(vit, here, monkeypatch):
    sizes = [(160, 90), (64, 64), (90, 160), (160, 90), (900, 10)]
    photos = [saved(noise(*size, n), f"{n}.png") for n, size in enumerate(sizes)]
    together = embed_photos(photos, backbone=vit)
    monkeypatch.setenv("RNNP_CACHE", str(here / "another"))
    alone = [embed_photos(photo, backbone=vit)[0] for photo in photos]
    np.testing.assert_allclose(together, alone, atol=1e-5)


@pytest.mark.parametrize(
    ("photo", "seen"),
    [
        ((500, 500), (224, 224)),
        ((4032, 3024), (252, 196)),
        ((1080, 1920), (168, 294)),
        ((5000, 50), (448, 112)),
    ],
)
def test_a_frame_keeps_its_aspect_in_about_as_many_patches(photo, seen):
    assert WholeFrame(224, 14, 4, "bicubic").shape(*photo) == seen


@pytest.mark.parametrize(
    ("name", "size", "seen"),
    [
        ("test_vit", 64, (80, 48)),
        ("test_resnet", 96, (128, 64)),
        ("test_resnet", 84, (84, 84)),
        ("levit_128s", 64, (64, 64)),
    ],
)
def test_only_a_network_that_takes_any_aspect_gets_one(name, size, seen):
    backbone = timm_backbone(name, size, pretrained=False, any_aspect=True).eval()
    assert whole_frame(backbone).shape(16, 9) == seen


@pytest.mark.parametrize("suffix", ["jpg", "heic", "png", "tif", "webp"])
def test_the_capture_time_is_read_and_kept(conv, suffix):
    stamps = [("2024:05:06 07:08:09", "025"), ("2024:05:06 07:08:09", "  "), ("    :  :  ", "1")]
    photos = [saved(noise(40, 30), f"none.{suffix}")]
    for n, (moment, fraction) in enumerate(stamps):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        exif[ExifTags.IFD.Exif] = {
            ExifTags.Base.DateTimeOriginal: moment,
            ExifTags.Base.SubsecTimeOriginal: fraction,
        }
        photos.append(saved(noise(40, 30), f"{n}.{suffix}", exif=exif.tobytes()))
    second = datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC).timestamp()
    for _ in "computed", "recalled":
        taken = [outcome.taken for outcome in embed_files(photos, conv, previews=True)]
        assert taken == [None, second + 0.025, second, None]


def test_pixel_hashes_do_not_depend_on_the_backbone(here, monkeypatch):
    photos, hashes = [saved(noise(700, 600), "large.jpg")], set()
    for size in 16, 320:
        monkeypatch.setenv("RNNP_CACHE", str(here / f"cache-{size}"))
        encoder = Encoder.named(make_checkpoint(here / "tiny.ckpt"), size)
        hashes.add(next(embed_files(photos, encoder, previews=True)).pixels)
    assert len(hashes) == 1


@pytest.mark.parametrize("suffix", ["jpg", "png", "heic", "tif"])
def test_a_photo_has_the_same_features_in_every_form(vit, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = saved(noise(80, 50), f"turned.{suffix}", exif=exif.tobytes())
    content = path.read_bytes()
    opened, loaded = Image.open(io.BytesIO(content)), Image.open(io.BytesIO(content))
    before, upright = np.asarray(loaded), ImageOps.exif_transpose(loaded)
    forms = [str(path), content, bytearray(content), opened, loaded, upright, np.asarray(upright)]
    assert upright.size == (50, 80)
    expected = embed_photos(path, backbone=vit)
    np.testing.assert_allclose(embed_photos(forms, backbone=vit), [*expected] * 7, atol=1e-5)
    for form in forms:
        np.testing.assert_allclose(embed_photos(form, backbone=vit), expected, atol=1e-5)
    for image in opened, loaded:
        np.testing.assert_array_equal(image, before)


def test_a_large_jpeg_is_shrunk_alike_as_a_file_and_as_pixels(vit):
    path = saved(np.asarray(Image.fromarray(noise(60, 40)).resize((1500, 1100))), "large.jpg")
    with Image.open(path) as photo:
        file, opened = embed_photos([path, photo], backbone=vit)
        (pixels,) = embed_photos(np.asarray(photo), backbone=vit)
    np.testing.assert_array_equal(opened, file)
    assert cosines(file[None], pixels[None]) > 0.9999


def test_arrays_may_be_grey_transparent_stacked_or_views(conv):
    grey = noise(30, 20)[..., 0]
    rgb, rgba = np.dstack([grey] * 3), np.dstack([grey] * 3 + [np.full_like(grey, 255)])
    rows = embed_photos([grey, rgba, rgb[:, ::-1].copy()[:, ::-1]], backbone=conv)
    np.testing.assert_allclose(rows, embed_photos(np.stack([rgb] * 3), backbone=conv), atol=1e-6)
    assert embed_photos([], backbone=conv).shape == (0, 64)


@pytest.mark.parametrize(
    ("photos", "message"),
    [
        (noise(8, 8) / 255, "float64.*give uint8"),
        (np.zeros((3, 8, 8), np.uint8), r"\[3, 8, 8\], is not a photo"),
        (np.zeros(8, np.uint8), r"\[8\], is not a photo"),
        (torch.zeros(3, 8, 8), "A Tensor is not a photo"),
        (io.BytesIO(b"1\n2"), "A BytesIO is not a photo"),
        (None, "A NoneType is not a photo"),
        ([noise(8, 8), b"text"], "index 1 is unreadable .not an image"),
        (noise(0, 0), "unreadable .empty"),
        (Image.new("RGB", (1, 500)), "times as long"),
        ("gone.jpg", "gone.jpg is unreadable .No such file"),
        (".", "not a file"),
    ],
)
def test_what_is_no_photo_is_refused(conv, photos, message):
    with pytest.raises(InputError, match=message):
        embed_photos(photos, backbone=conv)


def test_predictions_take_every_form_too(conv):
    model = fit_photos(make_photos(Path("photos")), backbone="tiny.ckpt", tester="nnp")
    red = Path("photos/red/red-0.png")
    given = [red.read_bytes(), "photos/green", b"text", np.asarray(Image.open(red)), red]
    content, *green, broken, pixels, file = predict_photos(model, given)
    assert [answer.labels for answer in green] == [("green",)] * 6
    assert (content.path, broken.labels, file.path) == (None, (), red)
    assert content.confidences == file.confidences == pytest.approx(pixels.confidences)
    assert next(predict_photos(pickle.loads(pickle.dumps(model)), red)) == file
    with pytest.raises(InputError, match="give files"):
        predict_photos(model, given, review="page.html")


def test_a_loop_loads_its_backbone_once(conv, monkeypatch):
    embed_photos(noise(9, 9), backbone="tiny.ckpt")
    monkeypatch.setattr(torch, "load", None)
    assert embed_photos(noise(9, 9, seed=1), backbone="tiny.ckpt").shape == (1, 64)


@pytest.mark.parametrize(
    ("photos", "size", "batch"),
    [(99, 84, 16), (99, 224, 4), (99, 1000, 1), (3, 224, 2), (0, 84, 1)],
)
def test_larger_images_come_fewer_at_a_time(photos, size, batch, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert embed._batch_size(photos, size, CPU) == batch


@pytest.mark.parametrize(("cores", "batches", "workers"), [(2, 9, 2), (2, 1, 1), (12, 9, 6)])
def test_workers_divide_the_cores_and_take_none_from_other_threads(cores, batches, workers):
    before, together = torch.get_num_threads(), threading.Barrier(workers, timeout=30)
    torch.set_num_threads(cores)
    try:
        with embed.workers(batches) as pool:
            shares = [
                *pool.map(lambda _: (together.wait(), torch.get_num_threads())[1], range(workers))
            ]
            with ThreadPoolExecutor() as meanwhile:
                assert meanwhile.submit(torch.get_num_threads).result() == cores
    finally:
        torch.set_num_threads(before)
    assert shares == [cores // workers] * workers


def test_many_batches_keep_their_order(conv):
    photos = np.stack([noise(16, 16, seed) for seed in range(290)])
    expected = inference.embed(conv.network.backbone, photos, CPU)
    np.testing.assert_allclose(embed_photos(photos, backbone=conv), expected, atol=1e-5)


@pytest.mark.parametrize("pool", ["token", "avg"])
def test_skipping_unread_tokens_changes_no_feature(vit, pool):
    backbone, crops = vit.network.backbone, np.stack([noise(80, 48, seed) for seed in range(2)])
    backbone.body.global_pool, tokens = pool, []
    backbone.body.blocks[-1].mlp.register_forward_hook(lambda *io: tokens.append(io[2].shape[1]))
    expected = inference.embed(backbone, crops, CPU)
    np.testing.assert_allclose(vit.on(CPU, torch.float32)(crops), expected, atol=1e-5)
    assert tokens == [16, 1 if pool == "token" else 16]


@pytest.mark.parametrize("precision", ["bfloat16", pytest.param("int8", marks=ON_X86)])
def test_models_and_caches_serve_machines_of_any_precision(precision, vit, here, monkeypatch):
    photos, backbone = make_photos(Path("photos")), f"local-dir:{publish(here / 'hub', depth=2)}"
    monkeypatch.setenv("RNNP_PRECISION", precision)
    rounded = fit_photos(photos, "m.safetensors", backbone=backbone, image_size=64, tester="nnp")
    answers = [answer.labels for answer in predict_photos("m.safetensors", photos)]
    monkeypatch.setenv("RNNP_PRECISION", "float32")
    exact = fit_photos(photos, backbone=backbone, image_size=64, tester="nnp")
    both = exact.classifier.support_, rounded.classifier.support_
    assert not np.allclose(*both, atol=1e-4)
    assert cosines(*both).min() > 0.999
    assert PhotoModel.load("m.safetensors").encoder.probe == pytest.approx(vit.probe, abs=1e-5)
    assert [answer.labels for answer in predict_photos("m.safetensors", photos)] == answers


def test_a_backbone_that_rounding_would_spoil_runs_in_32_bits(conv, monkeypatch, capsys):
    convolution, norm, *_ = conv.network.backbone.body[3]
    convolution.bias.data += 20  # Leaves few of bfloat16's digits for the picture.
    norm.running_mean += 20
    photo = noise(16, 16)
    expected = embed_photos(photo, backbone=conv)
    monkeypatch.setenv("RNNP_PRECISION", "bfloat16")
    assert cosines(conv.on(CPU, torch.bfloat16)(np.stack([photo])), expected) < 0.999
    np.testing.assert_array_equal(embed_photos(photo, backbone=conv), expected)
    assert "runs in 32 bits" in capsys.readouterr().err


@ON_X86
def test_a_backbone_that_8_bits_would_spoil_runs_in_32(vit, monkeypatch, capsys):
    mlp = vit.network.backbone.body.blocks[0].mlp
    mlp.fc1.bias.data[0], mlp.fc2.weight.data[:, 0] = 1e4, 0  # Unread, but it sets the scale.
    photo = noise(64, 64)
    expected = embed_photos(photo, backbone=vit)
    monkeypatch.setenv("RNNP_PRECISION", "int8")
    np.testing.assert_array_equal(embed_photos(photo, backbone=vit), expected)
    assert "runs in 32 bits" in capsys.readouterr().err


@ON_X86
def test_in_8_bits_a_photo_is_embedded_as_if_alone(vit):
    crops = np.stack([noise(80, 48), noise(80, 48, 1) // 9, np.zeros((48, 80, 3), np.uint8)])
    quick = vit.on(CPU, torch.int8)
    np.testing.assert_allclose(quick(crops), np.vstack([*map(quick, crops[:, None])]), atol=1e-5)


def test_a_photo_that_overflows_half_precision_is_embedded_again(conv):
    conv.network.backbone.body[1][0].weight.data *= 1e6
    crops = np.stack([noise(16, 16)])
    exact, half = (conv.on(CPU, dtype)(crops) for dtype in (torch.float32, torch.float16))
    np.testing.assert_array_equal(half, exact)


@pytest.mark.parametrize(
    ("device", "has", "dtype"),
    [
        ("cpu", "NEON", torch.float32),
        ("cpu", "AVX2", torch.int8),
        ("cpu", "AVX512", torch.int8),
        ("cpu", "AVX512 BF16", torch.bfloat16),
        ("cuda", (6, 1), torch.float32),
        ("cuda", (7, 0), torch.float16),
    ],
)
def test_fewer_bits_are_chosen_only_where_they_are_quicker(device, has, dtype, monkeypatch):
    monkeypatch.delenv("RNNP_PRECISION")
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: has)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: "BF16" in has)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: has)
    assert quickest_dtype(torch.device(device)) == dtype


@pytest.mark.parametrize(("precision", "device"), [("half", "cpu"), ("int8", "cuda")])
def test_a_precision_that_cannot_run_is_refused(precision, device, monkeypatch):
    monkeypatch.setenv("RNNP_PRECISION", precision)
    with pytest.raises(InputError, match="RNNP_PRECISION"):
        quickest_dtype(torch.device(device))


@pytest.mark.parametrize(("large", "at_once"), [(100, 1), (10_000, 2)])
def test_large_photos_are_decoded_one_at_a_time(conv, large, at_once, monkeypatch):
    decode, both, met = inputs.decode, threading.Barrier(2, timeout=0.2 if large == 100 else 30), []

    def meeting(*arguments):
        with suppress(threading.BrokenBarrierError):
            met.append(both.wait())
        return decode(*arguments)

    monkeypatch.setattr(inputs, "decode", meeting)
    monkeypatch.setattr(inputs, "LARGE", large)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    embed_photos([saved(noise(30, 20, n), f"{n}.png") for n in range(2)], backbone=conv)
    assert max(len(met), 1) == at_once


def test_a_tall_photo_is_read_in_strips_as_if_whole(conv):
    photo = Image.fromarray(np.dstack([noise(30, 600), noise(30, 600, 1)[..., 0]]))
    photo.save("tall.png")
    whole = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo).convert("RGB")
    (found,) = embed_files([Path("tall.png")], conv, previews=True)
    assert found.pixels == hashlib.sha256(whole.tobytes()).digest()[:16]


def test_a_gpu_convolves_in_true_32_bits(conv, monkeypatch):
    on_gpu = conv.on(CPU, torch.float32)
    on_gpu._device = torch.device("mps")
    monkeypatch.setattr(inference, "embed", lambda *_: torch.backends.cudnn.allow_tf32)
    assert on_gpu(noise(16, 16)[None]) is False
    assert torch.backends.cudnn.allow_tf32
