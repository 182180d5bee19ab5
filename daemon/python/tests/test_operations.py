"""Each array and image operation against NumPy, SciPy or Pillow, on the CPU and on Vulkan."""

import io
import json
import subprocess

import numpy as np
import pytest
from conftest import BINARY
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

import rowband

FLOATS = [np.float32, np.float64]
IMAGES = [(1, 1), (37, 53), (41, 67, 3), (4, 9, 11), (3, 9, 11, 3)]


def normal(dtype, *shapes):
    random = np.random.default_rng(1)
    return [random.standard_normal(shape).astype(dtype) for shape in shapes]


def noise(shape):
    return np.random.default_rng(2).integers(0, 256, shape, np.uint8)


def is_colour(image):
    return image.ndim > 2 and image.shape[-1] == 3


def filtered(image, kernel):
    """Convolves each channel of each frame, in f64."""
    kernel = kernel[..., None] if is_colour(image) else kernel
    kernel = kernel.reshape((1,) * (image.ndim - kernel.ndim) + kernel.shape)
    return ndimage.convolve(image.astype(float), kernel, mode="nearest")


def assert_same(found, expected):
    assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_map(device, dtype):
    a, b = normal(dtype, (50, 101), (50, 101))
    a[0, :5] = np.nan, np.inf, -np.inf, 0, -0.0
    b[1, :4] = np.nan, np.inf, -np.inf, 0
    names = vars(np) | {"a": a, "b": b, "min": np.minimum, "max": np.maximum}
    exact = ["a*b + 0.1", "a - a + 0*b", "min(a, b) - max(-a, abs(b))", "(a + 1e8) - 1e8"]
    exact += ["a / a", "-a + a", "a*b - a*b"]
    rounded = ["sin(a)", "cos(1e6*a)", "log(a)", "exp(9*a)", "sqrt(a)", "a/b"]
    for expr in exact + rounded:
        with np.errstate(all="ignore"):
            expected = eval(expr, names)
        found = rowband.run("map", a, b, expr=expr)
        tolerance = 0 if expr in exact else 4 * np.finfo(dtype).eps
        assert found.dtype == dtype
        assert_allclose(found, expected, rtol=tolerance, err_msg=expr)
    a = a[2:]
    b = b[2:]
    found = rowband.run("map", a, b, expr="sin(a) + log(exp(b))", fast_math=True)
    assert_allclose(found, np.sin(a) + b, atol=1e-3)


@pytest.mark.parametrize("dtype", FLOATS)
def test_reduce_and_dot(device, dtype):
    a, b = normal(dtype, (7, 40_001), (7, 40_001))
    error = 4 * np.finfo(dtype).eps * np.sqrt(a.size)
    assert_allclose(rowband.run("dot", a, b), np.vdot(a.astype("g"), b), rtol=0, atol=2 * error)
    assert_allclose(rowband.run("reduce", a), a.sum(dtype="g"), rtol=0, atol=2 * error)
    a[1, 5] = np.nan
    a[2, 39_999] = np.inf
    a[3, :2] = (np.inf, -np.inf)
    with np.errstate(invalid="ignore"):
        sums = a.sum(1, dtype="g")
    assert_allclose(rowband.run("reduce", a, kind="sum", rows=True), sums, rtol=0, atol=error)
    for kind, fold in {"min": np.min, "max": np.max}.items():
        assert_same(rowband.run("reduce", a, kind=kind, rows=True), fold(a, 1))
        assert_same(rowband.run("reduce", a, kind=kind), fold(a))
        assert_same(rowband.run("reduce", b, kind=kind), fold(b))


def test_matmul(device):
    shapes = [((130, 70), (70, 33)), ((70,), (70, 3)), ((4, 5, 6), (6,)), ((2, 1, 5, 6), (3, 6, 7))]
    for pair in shapes:
        a, b = normal(np.float64, *pair)
        for left, right in (a, b), (a + 1j * a[::-1], b), (a * 1j, b - 2j * b[::-1]):
            assert_allclose(
                rowband.run("matmul", left, right), left @ right, atol=1e-12, strict=True
            )
        a, b = normal(np.float32, *pair)
        for split in False, True:
            found = rowband.run("matmul", a, b, split_f16=split)
            assert_allclose(found, a @ b, atol=5e-5, strict=True)


def test_grey_threshold_and_histogram(device):
    for image in map(noise, IMAGES):
        colour = is_colour(image)
        grey = ((image @ [299, 587, 114] + 500) // 1000).astype(np.uint8) if colour else image
        assert_same(rowband.run("grey", image), grey)
        assert_same(rowband.run("threshold", image, level=99), np.uint8(255) * (grey >= 99))
        planes = np.moveaxis(image, -1, -3) if colour else image
        counts = (planes[..., None] == np.arange(256)).sum((-3, -2), np.uint32)
        assert_same(rowband.run("histogram", image), counts)


def test_blur_and_convolve(device):
    binomial = np.outer([1, 2, 1], [1, 2, 1]) / 16
    for image in map(noise, IMAGES):
        for radius in 1, 12:
            side = 2 * radius + 1
            mean = filtered(image, np.ones((side, side))) / side**2
            assert_same(rowband.run("blur", image, radius=radius), np.rint(mean).astype(np.uint8))
        for kernel in binomial, normal(np.float64, (3, 7))[0] / 4:
            expected = np.rint(filtered(image, kernel)).clip(0, 255).astype(np.uint8)
            assert_same(rowband.run("convolve", image, kernel), expected)


def command(*arguments):
    done = subprocess.run([BINARY, *arguments, "--json"], capture_output=True)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("mode", ["L", "RGB", "P", "RGBA", "1"])
@pytest.mark.parametrize("extension", ["png", "bmp"])
def test_pictures_pass_to_and_from_pillow(tmp_path, mode, extension):
    picture = Image.fromarray(noise((21, 34, 3))).convert(mode)
    source = tmp_path / f"in.{extension}"
    target = tmp_path / f"out.{extension}"
    picture.save(source)
    assert command("convert", source, target)[0] == 0
    assert_same(np.array(Image.open(target).convert("RGB")), np.array(picture.convert("RGB")))


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_is_read_as_pillow_reads_it(tmp_path, mode, progressive):
    smooth = Image.fromarray(noise((4, 5, 3))).resize((50, 41)).convert(mode)
    source = tmp_path / "in.jpg"
    target = tmp_path / "out.npy"
    smooth.save(source, progressive=progressive)
    assert command("convert", source, target)[0] == 0
    expected = np.array(Image.open(source).convert("L" if mode == "L" else "RGB"), int)
    assert np.abs(np.load(target) - expected).mean() < 1


@pytest.mark.parametrize("kind", ["png", "bmp", "jpeg"])
def test_a_damaged_picture_is_refused(tmp_path, kind):
    Image.fromarray(noise((64, 64, 3))).save(file := io.BytesIO(), kind)
    whole = file.getvalue()
    path = tmp_path / f"cut.{kind}"
    for length in 30, len(whole) // 2, len(whole) - 200:
        path.write_bytes(whole[:length])
        code, report = command("run", "grey", path)
        assert code == 2 and f"cut.{kind}: the data is damaged" in report["error"]["message"]


def test_a_folder_is_frames_in_counting_order(tmp_path):
    frames = noise((11, 8, 9, 3))
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"shot{number}.png")
    (tmp_path / "notes.txt").write_text("no picture")
    assert command("run", "blur", "--radius", "0", tmp_path, "-o", f"{tmp_path}/out/")[0] == 0
    written = sorted((tmp_path / "out").iterdir())
    assert written[10].name == "frame-0010.png"
    assert_same(np.array([Image.open(path) for path in written]), frames)

    Image.fromarray(frames[0, 1:]).save(tmp_path / "shot5.png")
    code, report = command("run", "grey", tmp_path)
    assert code == 2 and "shot5.png: this frame is 9 x 7 colour" in report["error"]["message"]
