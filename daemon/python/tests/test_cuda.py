"""Arrays on a CUDA device. The driver and the arrays are stand-ins, and the daemon is real."""

import json
import os
import subprocess
import sys
import time

import fake_cuda
import numpy as np
import pytest
from fake_cuda import Array
from numpy.testing import assert_allclose, assert_array_equal

import rowband
from rowband import _cuda, _session

RANDOM = np.random.default_rng(0)
A = RANDOM.uniform(-1, 1, (300, 300))
B = RANDOM.uniform(-1, 1, 300)
POSITIVE = A @ A.T + np.eye(300)


@pytest.fixture
def driver(isolated, monkeypatch):
    listing = subprocess.check_output([os.environ["ROWBAND_BINARY"], "devices", "--json"])
    found = [it for it in json.loads(listing)["devices"] if "llvmpipe" in it["name"]]
    if not found:
        pytest.skip("the stand-in needs lavapipe")
    fake = fake_cuda.Driver(found[0]["uuid"])
    monkeypatch.setenv("ROWBAND_DEVICES", found[0]["id"])
    monkeypatch.setattr(_cuda, "driver", lambda: fake)
    monkeypatch.setattr(Array, "downloaded", 0)
    monkeypatch.setattr(Array, "uploaded", 0)
    _cuda.card.cache_clear()
    yield fake
    rowband.close()
    _cuda.card.cache_clear()
    assert not fake.mappings


@pytest.mark.parametrize(
    ("a", "keywords"),
    [
        (A, {}),
        (A.T, {"transposed": True}),
        (A.astype(np.float32), {}),
        (A[:150, :150] + 1j * A[150:, 150:], {}),
        (np.repeat(A, 2, 1)[:, ::2], {}),
        (POSITIVE, {}),
        (POSITIVE[:200, :200] + 1j * (A - A.T)[:200, :200] / 9, {}),
        (POSITIVE, {"assume_a": "pos"}),
    ],
)
def test_a_matrix_stays_on_its_device_and_gives_the_same_bits(driver, a, keywords):
    b = B[: len(a)]
    expected, plain = rowband.solve(a, b, return_report=True, **keywords)
    x, report = rowband.solve(Array(a), Array(b), return_report=True, **keywords)
    assert_array_equal(x.values, expected, strict=True)
    assert report["method"] == plain["method"]
    assert Array.downloaded == b.nbytes
    assert report["fetched_bytes"] < driver.copied / 4


def test_a_batch_and_its_answer_stay_unless_the_host_must_judge_a_member(driver):
    a = RANDOM.uniform(-1, 1, (2, 1500, 8, 8))
    b = RANDOM.uniform(-1, 1, (2, 1500, 8, 1))
    for call, inputs in [(rowband.solve, (a, b)), (rowband.inv, (a,))]:
        x, report = call(*map(Array, inputs), return_report=True)
        assert_array_equal(x.values, call(*inputs), strict=True)
        assert (report["fetched_bytes"], Array.downloaded, Array.uploaded) == (0, 0, 0)
    a[0, 1234, 2] = 0
    x, report = rowband.solve(Array(a), Array(b), on_singular="nan", return_report=True)
    assert_array_equal(x.values, rowband.solve(a, b, on_singular="nan"))
    assert report["failed"] == [{"index": 1234, "status": "singular"}]
    assert b.nbytes < report["fetched_bytes"] < 2 * b.nbytes


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_many_sides_and_their_answers_stay_unless_the_host_must_refine_one(driver, dtype):
    a, b = A.astype(dtype), RANDOM.uniform(-1, 1, (2, 300, 90)).astype(dtype)
    x, report = rowband.solve(Array(a), Array(b), return_report=True)
    assert_array_equal(x.values, rowband.solve(a, b), strict=True)
    assert (report["fetched_bytes"] < 1000, Array.downloaded, Array.uploaded) == (True, 0, 0)
    b[0, :, 5] *= 100 * np.finfo(dtype).tiny
    assert_array_equal(rowband.solve(Array(a), Array(b)).values, rowband.solve(a, b))
    assert Array.uploaded == b.nbytes
    b[0, 17, 8] = np.nan
    with pytest.raises(ValueError, match="B is NaN at row 18, column 9"):
        rowband.solve(Array(a), Array(b[0]))


def test_an_answer_from_another_opening_of_the_device_comes_through_the_host(
    driver, serve, monkeypatch
):
    monkeypatch.setenv("ROWBAND_DEVICES", "vk0,vk0")
    serve()
    a = RANDOM.uniform(-1, 1, (3000, 8, 8))
    assert_array_equal(rowband.inv(Array(a), devices="vk0").values, rowband.inv(a, devices="vk0"))
    assert Array.uploaded == a.nbytes


@pytest.mark.parametrize("name", ["slogdet", "cholesky", "inv"])
def test_other_routines_leave_their_matrix_on_the_device(driver, name):
    found, report = getattr(rowband, name)(Array(POSITIVE), return_report=True)
    values = [it.values for it in found] if name == "slogdet" else found.values
    assert_allclose(values, getattr(np.linalg, name)(POSITIVE), atol=1e-11)
    assert report["fetched_bytes"] < A.nbytes / 4


def test_the_host_fetches_what_it_must_confirm_or_work_on(driver):
    bad = A.copy()
    bad[200, 7] = np.inf
    with pytest.raises(ValueError, match="row 201, column 8"):
        rowband.solve(Array(bad), B)
    for devices in ("vk0,vk0", "vk0,cpu"):
        rowband.close()
        x, report = rowband.solve(Array(A), B, devices=devices, strategy="sfr", return_report=True)
        assert_allclose(A @ x.values, B, atol=1e-12)
        assert report["fetched_bytes"] > 0
    assert Array.downloaded == 0


def test_work_goes_to_the_array_s_device_unless_others_are_named(driver, serve, monkeypatch):
    monkeypatch.setenv("ROWBAND_DEVICES", "cpu,vk0")
    serve()
    monkeypatch.delenv("ROWBAND_DEVICES")
    for options, worker in [({}, "vk0"), ({"devices": "cpu"}, "cpu")]:
        report = rowband.solve(Array(A), B, return_report=True, **options)[1]
        assert [it["id"] for it in report["devices"]] == [worker]


def test_kept_factors_own_their_matrix(driver):
    with rowband.factor(Array(A)) as factors:
        assert not driver.mappings
        rowband.solve(Array(POSITIVE), B)
        assert_allclose(A @ factors.solve(B).values, B, atol=1e-12)
        assert factors.report["fetched_bytes"] < A.nbytes / 4


def test_a_product_and_a_result_in_place(driver):
    product, report = rowband.matmul(Array(A), Array(POSITIVE), return_report=True)
    assert_allclose(product.values, A @ POSITIVE, atol=1e-11)
    assert (report["fetched_bytes"], Array.downloaded) == (0, 0)
    out = Array(np.zeros(300))
    assert rowband.solve(Array(A), B, out=out) is out
    assert_allclose(A @ out.values, B, atol=1e-12)


@pytest.mark.parametrize("obstacle", ["driver", "card", "import", "quota", "cpu"])
def test_the_host_is_the_way_round_any_obstacle(driver, obstacle, serve, monkeypatch):
    match obstacle:
        case "driver":
            driver.cuInit = lambda _: 100
        case "card":
            driver.identity = bytes(range(16))
        case "import":
            driver.cuImportExternalMemory = lambda *_: 801
        case "quota":
            serve("memory_per_user_mib: 1")
        case "cpu":
            monkeypatch.setenv("ROWBAND_DEVICES", "cpu")
    x, report = rowband.solve(Array(A, device=1), B, return_report=True)
    assert_array_equal(x.values, rowband.solve(A, B))
    assert (x.device, Array.downloaded, "fetched_bytes" in report) == (1, A.nbytes, False)


def test_the_window_is_used_again_and_then_given_back(driver, serve, status, monkeypatch):
    serve()
    for a in (A, POSITIVE, A[:200, :200]):
        assert_allclose(a @ rowband.solve(Array(a), B[: len(a)]).values, B[: len(a)], atol=1e-12)
    assert (driver.imports, status()["kept_bytes"]) == (1, 2 << 20)
    monkeypatch.setattr(_session, "SPARE_SECONDS", 0.0)
    _session.SESSION.trim()
    assert not driver.mappings
    while status()["connections"] > 1:
        time.sleep(0.01)
    assert status()["kept_bytes"] == 0


def test_the_driver_is_not_loaded_for_other_arrays():
    script = "import rowband; rowband.solve([[2]], [4]); print(rowband._cuda.driver.cache_info())"
    assert b"misses=0" in subprocess.check_output([sys.executable, "-c", script])


@pytest.mark.parametrize(
    ("kind", "place", "landing"),
    [
        ("run", {"exported": 2 << 20}, 0),
        ("run", {"exported": 2**64 - 64}, 0),
        ("run", {"exported": 8}, 0),
        ("run", {"exported": 0, "shared": [0, 0]}, 0),
        ("run", {"exported": 0}, 8),
        ("detach", {"exported": 0}, 0),
    ],
)
def test_a_wrong_place_in_the_window_is_refused(driver, kind, place, landing):
    connection = _session.SESSION.connection({})
    assert connection.window_on(_cuda.card(0), 100).size == 2 << 20
    arrays = [{"dtype": "f64", "shape": [2, 2], **place}]
    request = {"type": kind, "operation": "inv", "arrays": arrays, "landing": landing}
    assert connection.converse(request, [], [], [])[1]["code"] == "protocol"
    connection.close()
