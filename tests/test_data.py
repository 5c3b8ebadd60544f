"""Data sets in each layout, made of real images, and the batches that come of them."""

import functools
import http.server
import os
import pickle
import shutil
import threading

import fashion
import numpy as np
import pytest
import torchvision
from PIL import Image

import effprobe
from effprobe.data.image_sets import read_data
from effprobe.data.readers import read_samples
from effprobe.training.batches import Batches
from effprobe.training.recipes import RECIPES, learning_rate, recipe_for


def test_fashion_mnist_has_its_published_size_and_statistics(all_images):
    assert (len(all_images.train), len(all_images.test)) == (60_000, 10_000)
    assert np.bincount(all_images.train.labels).tolist() == [6000] * 10
    mean, std = all_images.statistics
    assert (mean, std) == (
        pytest.approx([0.2860] * 3, abs=0.01),
        pytest.approx([0.353] * 3, abs=0.01),
    )


def test_grey_images_get_a_border_and_three_channels(all_images):
    some = all_images.test.only(np.arange(3))
    pixels = some.pixels(32)
    assert (pixels[:, 2:30, 2:30] == some.images).all()
    assert pixels.sum() == 3 * some.images.sum()
    assert some.pixels(64).shape == (3, 64, 64, 3)


@pytest.mark.parametrize("layout", ["packed", "plain", "unpacked by a browser", "torchvision"])
def test_idx_files_as_they_are_found(all_images, tmp_path, layout):
    into = tmp_path / "MNIST/raw" if layout == "torchvision" else tmp_path
    fashion.write_idx(all_images, into, 50, 20, packed=layout == "packed")
    if layout == "torchvision":
        fashion.write_idx(all_images, into, 50, 20, packed=True)
    for path in list(into.iterdir()) if layout == "unpacked by a browser" else ():
        path.rename(path.with_name(path.name.replace("-idx", ".idx").upper() + ".gz"))
    data = read_data(tmp_path)
    assert (data.train.images == all_images.train.images[:50]).all()
    assert (data.test.labels == all_images.test.labels[:20]).all()


def coloured(split, count):
    pixels = split.only(np.arange(count)).pixels(32)
    pixels[..., 1] //= 2
    return pixels, split.labels[:count]


@pytest.mark.parametrize("classes", [10, 100])
@pytest.mark.parametrize("binary", [False, True])
def test_cifar_in_both_versions(all_images, tmp_path, classes, binary):
    pixels, labels = coloured(all_images.train, 20)
    rows, labels = pixels.transpose(0, 3, 1, 2).reshape(20, -1), labels * (classes // 10)
    (tmp_path / "cifar").mkdir()
    for name in ("data_batch_1", "test_batch") if classes == 10 else ("train", "test"):
        if binary:
            coarse = [labels // 5] * (classes == 100)
            records = np.column_stack([*coarse, labels, rows]).astype(np.uint8)
            records.tofile(tmp_path / "cifar" / f"{name}.bin")
        else:
            batch = {b"data": rows, b"labels" if classes == 10 else b"fine_labels": labels.tolist()}
            (tmp_path / "cifar" / name).write_bytes(pickle.dumps(batch, protocol=2))
    data = read_data(tmp_path)
    assert (data.name, len(data.class_names)) == (f"CIFAR-{classes}", classes)
    assert (data.train.pixels(32) == pixels).all() and (data.test.labels == labels).all()


def test_a_cifar_pickle_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for name in ("data_batch_1", "test_batch"):
        (tmp_path / name).write_bytes(pickle.dumps(Payload()))
    with pytest.raises(effprobe.UsageError, match="could run code"):
        read_data(tmp_path)
    assert not (tmp_path / "ran").exists()


def write_folders(split, into, count):
    pixels, labels = coloured(split, count)
    for number, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        (into / f"класс {label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(into / f"класс {label}" / f"{number:03}.PNG")
    return pixels, labels


def test_image_folders_ignore_what_systems_leave_in_them(all_images, tmp_path):
    pixels, labels = write_folders(all_images.train, tmp_path / "Train", 60)
    _, tested = write_folders(all_images.test, tmp_path / "val", 5)
    for litter in ("класс 0/._000.PNG", "класс 0/Thumbs.db", ".ipynb_checkpoints/a.png"):
        (tmp_path / "Train" / litter).parent.mkdir(exist_ok=True)
        (tmp_path / "Train" / litter).write_bytes(b"no image")
    data = read_data(tmp_path)
    assert (data.train.pixels(32) == pixels[np.argsort(labels, kind="stable")]).all()
    assert data.test.labels.tolist() == sorted(tested)  # though some classes are missing there


def test_without_a_test_folder_some_images_are_held_out(all_images, tmp_path):
    write_folders(all_images.train, tmp_path, 200)
    data = read_data(tmp_path)
    assert len({*data.train.images, *data.test.images}) == len(data.train) + len(data.test) == 200
    assert set(data.test.labels) == set(range(10)) and "held out" in data.remark


def test_deep_and_turned_images_look_as_they_should(all_images, tmp_path):
    upright = all_images.train.images[0, ..., 0]
    for name in "ab":
        (tmp_path / "train" / name).mkdir(parents=True)
    Image.fromarray(upright.astype(np.uint16) * 257).save(tmp_path / "train/a/deep.png")
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(upright)).save(tmp_path / "train/b/turned.png", exif=exif)
    shutil.copytree(tmp_path / "train", tmp_path / "test")
    assert (read_data(tmp_path).train.pixels(28) == upright[..., None]).all()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda x: shutil.rmtree(x), "There is no folder"),
        (
            lambda x: (x / "t10k-labels-idx1-ubyte.gz").unlink(),
            "lacks the IDX file of the test labels",
        ),
        (lambda x: os.truncate(x / "train-images-idx3-ubyte.gz", 900), "cut short"),
        (lambda x: (x / "train-images-idx3-ubyte.gz").write_text("<html>" * 9), "not an IDX file"),
        (
            lambda x: shutil.copy(
                x / "t10k-labels-idx1-ubyte.gz", x / "train-labels-idx1-ubyte.gz"
            ),
            "50 train images and 20 labels",
        ),
        (
            lambda x: [y.rename(y.with_name(f"{y.name[:9]}.tar.gz")) for y in x.glob("*ubyte.gz")],
            "Unpack the archive",
        ),
    ],
)
def test_bad_data_names_its_cause(all_images, tmp_path, damage, message):
    damage(fashion.write_idx(all_images, tmp_path / "data", 50, 20, packed=True))
    with pytest.raises(effprobe.UsageError, match=message):
        read_data(tmp_path / "data")


def test_two_data_sets_are_not_guessed_between(all_images, tmp_path):
    for name in ("MNIST/raw", "FashionMNIST/raw"):
        fashion.write_idx(all_images, tmp_path / name, 5, 5)
    with pytest.raises(effprobe.UsageError, match="several data sets"):
        read_data(tmp_path)


@pytest.fixture
def mirror(monkeypatch):
    """Debian packs the files again, so their checksums are not the makers'."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=fashion.folder())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kind = torchvision.datasets.FashionMNIST
        monkeypatch.setattr(kind, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        monkeypatch.setattr(kind, "resources", [(name, None) for name, _ in kind.resources])
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
        server.shutdown()


def test_it_downloads_only_when_asked(mirror, tmp_path):
    with pytest.raises(effprobe.UsageError, match="--download"):
        read_data(tmp_path)
    data = read_data(tmp_path, "Fashion-MNIST")
    assert (data.name, len(data.train)) == ("FashionMNIST", 60_000)


@pytest.mark.parametrize(("name", "size"), [("cifar", 32), ("imagenet", 40)])
def test_processes_share_out_the_batches_of_one(images, name, size):
    data, recipe = read_data(images), recipe_for(name, size, augment=True, batch=16)
    alone, *pair = (
        Batches(data, recipe, size, data.statistics, 0, *place)
        for place in [(0, 1), (0, 2), (1, 2)]
    )
    for rank, own in enumerate(pair):
        for part, whole in zip(own.train(70), alone.train(70), strict=True):
            assert (part == whole[rank::2]).all()
    assert sum(len(labels) for own in pair for _, labels in own.test()) == len(data.test)


def test_an_epoch_has_each_image_once_in_a_new_order(images):
    data = read_data(images)
    batches = Batches(data, recipe_for(None, 32, augment=False), 32, data.statistics, 0)
    first, second = (
        [x.tobytes() for step in steps for x in batches.train(step)[0]]
        for steps in (range(8), range(8, 16))
    )
    assert len(set(first)) == 1024 and sorted(first) == sorted(second) and first != second


def test_the_cifar_recipe_cuts_out_a_square(images):
    data = read_data(images)
    pixels, _ = Batches(data, RECIPES["cifar"], 32, data.statistics, 0).train(0)
    blanked = (pixels[:, 0] == 0).sum((1, 2))
    assert (blanked.min() >= 8 * 8, blanked.max()) == (True, 16 * 16)


def test_the_schedules_are_the_papers():
    assert [learning_rate(RECIPES["cifar"], x) for x in (0, 0.5, 1)] == pytest.approx(
        [0.1, 0.05, 0]
    )
    rates = [learning_rate(RECIPES["imagenet"], epoch / 100) for epoch in (29, 30, 60, 90)]
    assert rates == pytest.approx([0.1, 0.01, 0.001, 0.0001])


STRIPES = np.indices((8, 8))[0] // 2 % 2


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("black.png", np.dstack([0 * STRIPES] * 3 + [255 * STRIPES]).astype(np.uint8)),
        ("white.png", np.dstack([0 * STRIPES + 255] * 3 + [255 * STRIPES]).astype(np.uint8)),
        ("floats.tif", (1.05 * STRIPES).astype(np.float32)),
        ("16 bits.pgm", (60_000 * STRIPES).astype(np.uint16)),
        ("12 bits.png", (4000 * STRIPES).astype(np.uint16)),
        ("8 bits.tif", (250 * STRIPES).astype(np.int32)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_stripes_are_never_read_as_blank(tmp_path, name, pixels):
    Image.fromarray(pixels).save(tmp_path / name)
    assert np.ptp(np.asarray(read_samples(tmp_path, None).read(0).picture(0))) > 230


def test_no_class_is_dropped_for_its_suffix(tmp_path):
    for name in ("a/1.jfif", "a/2.jfif", "b/1", "b/2", "c/1.JPG_large", "c/2.dib", "notes/1.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (8, 8)).save(tmp_path / name, "jpeg")
    assert read_data(tmp_path).class_names == read_samples(tmp_path, None).label_names == [*"abc"]
    (tmp_path / "notes/1.heic").write_bytes(b"no codec reads this")
    with pytest.raises(effprobe.UsageError, match=r"Cannot read the image .*1\.heic"):
        _ = read_data(tmp_path).statistics
