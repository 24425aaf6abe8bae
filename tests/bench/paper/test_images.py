"""Loaders, streams, views and networks."""

import gzip
import math
import os
import shutil
import struct
from pathlib import Path

import pooch
import pytest
import torch
from PIL import Image

from cila.errors import InputError
from cila_bench.download import Download
from cila_bench.paper import datasets, encoders, streams
from cila_bench.paper.datasets import Dataset
from cila_bench.paper.views import BlurredViews, ImageViews, PaddedCrops, WarpedViews, rotated
from file_server import serving
from pictures import pictures


@pytest.fixture
def publish(tmp_path):
    """Serves a file of `tmp_path`, or an archive of a folder there."""

    def download(name, kind=None):
        path = shutil.make_archive(tmp_path / name, kind, tmp_path, name) if kind else str(tmp_path / name)
        return Download(f"{url}/{Path(path).name}", f"md5:{pooch.file_hash(path, 'md5')}")

    with serving(tmp_path) as url:
        yield download


def same(one, other):
    return one.inputs.equal(other.inputs) and one.classes.equal(other.classes)


def test_mnist_is_fetched_and_read(tmp_path, publish):
    parts, files = {"train": pictures(10, 3, 28), "t10k": pictures(10, 1, 28, seed=1)}, []
    for name, part in parts.items():
        images = struct.pack(">4I", 2051, len(part), 28, 28) + part.inputs.numpy().tobytes()
        labels = struct.pack(">2I", 2049, len(part)) + bytes(part.classes.tolist())
        for file, data in (f"{name}-images-ubyte.gz", images), (f"{name}-labels-ubyte.gz", labels):
            (tmp_path / file).write_bytes(gzip.compress(data))
            files.append(publish(file))
    for folder in "data", "data/mnist":
        assert all(map(same, datasets.mnist(tmp_path / folder, files), parts.values()))
    assert not (tmp_path / "data/mnist/mnist").exists()


def test_cifar_is_fetched_unpacked_and_read(tmp_path, publish):
    (folder := tmp_path / "cifar-10-batches-bin").mkdir()
    images = pictures(10, 6, 32, 3)
    records = torch.cat([images.classes[:, None].byte(), images.inputs.flatten(1)], 1).split(10)
    for name, batch in zip([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"], records, strict=True):
        batch.numpy().tofile(folder / f"{name}.bin")
    archive = publish(folder.name, "gztar")
    assert all(map(same, datasets.cifar10(tmp_path / "data", archive), [images[:50], images[50:]]))

    (folder / "test_batch.bin").write_bytes(b"cut short")
    with pytest.raises(InputError, match=r"test_batch\.bin is not a CIFAR-10 batch"):
        datasets.cifar10(folder, archive)


def test_tiny_imagenet_is_fetched_unpacked_and_read(tmp_path, publish, caplog):
    folder = tmp_path / "tiny-imagenet-200"
    files = {
        "train/n1/images/a": ("L", 40),
        "train/n2/images/b": ("RGB", "red"),
        "val/images/c": ("RGB", "blue"),
    }
    for name, (mode, colour) in (files | {"val/images/d": ("L", 0)}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new(mode, (64, 64), colour).save(folder / f"{name}.JPEG")
    (folder / "wnids.txt").write_text("n2\nn1\n")
    (folder / "val/val_annotations.txt").write_text("c.JPEG\tn2\t0\t0\t63\t63\nd.JPEG\tn1\t0\t0\t63\t63\n")
    train, test = datasets.tiny_imagenet(tmp_path / "data", publish(folder.name, "zip"))
    assert (train.classes.tolist(), test.classes.tolist()) == ([0, 1], [1, 0])
    assert train.inputs[:, :, 0, 0].flatten().tolist() == pytest.approx([40, 40, 40, 255, 0, 0], abs=2)
    assert "2 of the 200 classes" in caplog.text


@pytest.mark.skipif("CILA_DATA" not in os.environ, reason="CILA_DATA is not set")
def test_the_publishers_own_files(tmp_path):
    data = Path(os.environ["CILA_DATA"])
    train, test = datasets.mnist(data)
    assert (len(train), len(test), train.classes[:5].tolist()) == (60_000, 10_000, [5, 0, 4, 1, 9])
    shutil.unpack_archive(data / "as-published.tar.xz", tmp_path, filter="data")
    train, test = datasets.tiny_imagenet(tmp_path)
    assert (train.inputs.shape, test.classes.bincount().tolist()) == ((240, 3, 64, 64), [10] * 6)


def test_tasks_bring_the_classes_in_order():
    stream = streams.by_class(Dataset(pictures(200, 2, 4), pictures(200, 1, 4)), 10)
    for parts in stream.tasks, stream.tests:
        assert [part.classes.unique().tolist() for part in parts] == torch.arange(200).view(10, 20).tolist()
    assert not stream.domains


def test_each_rotation_is_tested_at_its_own_angle():
    one = pictures(1, 1, 28)
    stream = streams.by_rotation(Dataset(one, one), seed=0)
    assert stream.domains
    assert all(map(same, stream.tasks, stream.tests))
    assert len(streams.joined(stream.tests).inputs.unique(dim=0)) == 20
    assert not same(stream.tasks[0], streams.by_rotation(Dataset(one, one), seed=1).tasks[0])


def test_a_quarter_turn():
    images = pictures().inputs
    assert rotated(images, math.pi / 2).equal(images.rot90(1, (2, 3)))


def test_crops_stay_inside_and_cover_the_stated_range():
    ramp = torch.arange(64.0).expand(64, 64)
    views = ImageViews(0.2, flip=True)(
        torch.stack([ramp, ramp.T]).expand(500, -1, -1, -1), torch.manual_seed(0)
    )
    width, height = (views[:, :, -1, -1] - views[:, :, 0, 0]).T / 63
    assert 0.19 < (width.abs() * height).min() < 0.23
    assert (width.abs() * height).max() > 0.9
    assert (width < 0).float().mean() == pytest.approx(0.5, abs=0.07)


def test_colours_change_in_four_views_of_five_and_vanish_in_one():
    colour = torch.tensor([150.0, 100, 60])
    views = ImageViews(1.0, colour=True)(colour[:, None, None].expand(2000, 3, 2, 2), torch.manual_seed(0))
    pixels = views[:, :, 0, 0]
    assert (pixels.std(1) < 1e-3).float().mean() == pytest.approx(0.2, abs=0.03)
    assert ((pixels - colour).abs().amax(1) < 1e-3).float().mean() == pytest.approx(0.2 * 0.8, abs=0.03)


def test_half_of_the_views_are_blurred_alike_in_both_directions(monkeypatch):
    monkeypatch.setattr(ImageViews, "__call__", lambda _, images, __: images)
    dots = torch.zeros(400, 1, 15, 15)
    dots[:, :, 7, 5] = 1
    views = BlurredViews(1.0)(dots, torch.manual_seed(0))[:, 0, 4:11, 2:9]
    torch.testing.assert_close(views.sum((1, 2)), torch.ones(400))
    torch.testing.assert_close(views, views.mT)
    assert (views[:, 3, 3] < 0.999).float().mean() == pytest.approx(0.46, abs=0.07)


def test_padded_crops_move_whole_pixels_by_up_to_four_and_flip():
    dots = torch.zeros(1000, 1, 32, 32)
    dots[:, :, 10, 6] = 1
    _, _, rows, columns = PaddedCrops()(dots, torch.manual_seed(0)).round(decimals=3).nonzero().T
    assert len(rows) == 1000
    assert rows.unique().tolist() == [*range(6, 15)]
    assert columns.unique().tolist() == [*range(2, 11), *range(21, 30)]


def test_warps_move_pixels_as_far_as_stated_and_do_not_turn():
    ramp = torch.arange(28.0).expand(28, 28)
    images = torch.stack([ramp, ramp.T]).expand(500, -1, -1, -1)
    moves = (WarpedViews(0, 1.5, 0)(images, torch.manual_seed(0)) - images)[:, :, 8:20, 8:20]
    assert 1.4 < moves.abs().max() < 1.501
    columns = WarpedViews(0.1, 1.5, 0)(images, torch.manual_seed(0))[:, 0, 8:20, 8:20]
    assert columns.std(1).max() < 1e-3


def test_resnet18_has_its_published_size():
    assert sum(each.numel() for each in encoders.resnet18().stages.parameters()) == 11_168_832
