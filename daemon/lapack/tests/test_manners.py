"""How the library behaves in somebody else's process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BINARY, FOLDER, LIBRARY, SYSTEM, Serve, answers, run

OURS = {"dgesv_ rowband"}
WIDE = ["-DINTEGER=long", f"{SYSTEM}/lapack64/liblapack64.so.3"]


def build(target: Path, *flags: str | Path) -> Path:
    source = [str(FOLDER / "program.c"), "-Wall", "-Werror", "-pthread"]
    subprocess.run(["cc", *source, "-o", target, *flags, "-lm"], check=True)
    return target


@pytest.fixture(scope="module")
def program(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build(tmp_path_factory.mktemp("c") / "program", "-l:liblapack.so.3")


def test_only_the_listed_symbols_are_exported() -> None:
    lines = run("nm", "--dynamic", "--defined-only", LIBRARY).stdout.splitlines()
    names = [letter + name for letter in "sdcz" for name in ["gesv_", "getrf_", "posv_", "potrf_"]]
    names += ["dsgesv_", "zcgesv_", "dsposv_", "zcposv_", "rowband_solve"]
    assert sorted(line.split()[-1] for line in lines) == sorted(names)


def test_a_program_that_never_solves_meets_nothing() -> None:
    result = run("cat", "/proc/self/status", "/proc/self/maps")
    assert LIBRARY.name in result.stdout and "libvulkan" not in result.stdout
    assert "Threads:\t1\n" in result.stdout and result.stderr == ""


@pytest.mark.parametrize("least", ["", "101", "many"])
def test_a_small_call_starts_nothing(program: Path, serve: Serve, least: str) -> None:
    serve()
    assert "dgesv_ system" in answers(run(program, "small", ROWBAND_LAPACK_MIN=least).stderr)
    assert run(program, "small", ROWBAND_LAPACK_MIN=least, ROWBAND_LAPACK_LOG="").stderr == ""


def test_the_threshold_is_the_least_order_for_rowband(program: Path) -> None:
    log = run(program, "listen", text="59 60", ROWBAND_LAPACK_MIN="60").stderr
    assert "dgesv_ system n=59\n" in log and "dgesv_ rowband n=60\n" in log


def test_by_default_a_daemon_without_a_gpu_is_not_used(program: Path, serve: Serve) -> None:
    serve()
    log = run(program, "listen", text="3000", ROWBAND_LAPACK_MIN="").stderr
    assert "dgesv_ system n=3000\n" in log and "rowband" not in log


def test_threads_and_children_share_the_daemon(program: Path, serve: Serve) -> None:
    serve()
    assert answers(run(program, "crowd").stderr) == OURS
    assert json.loads(run(BINARY, "status", "--json").stdout)["ended"]["ok"] == 38


def test_without_a_daemon_children_turn_to_the_system(program: Path) -> None:
    lines = run(program, "crowd").stderr.splitlines()
    assert lines.count("dgesv_ system n=123 (no_daemon)") == 4
    assert sum(line.startswith("dgesv_ rowband") for line in lines) == 34


@pytest.mark.parametrize("device", ["cpu", "vk0"])
def test_signals_and_traps_stay_the_programs(program: Path, device: str) -> None:
    assert answers(run(program, "signals", ROWBAND_DEVICES=device).stderr) == OURS


def test_the_system_does_what_the_daemon_cannot(
    program: Path, serve: Serve, tmp_path: Path
) -> None:
    daemon = serve('(devices: [(select: "cpu", memory_mib: 4)])')
    variables = {"LD_PRELOAD": str(LIBRARY), "ROWBAND_SOCKET": str(tmp_path / "rowband.sock")}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [program, "listen"], stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ | variables
    ) as process:

        def solve(order: int) -> None:
            assert process.stdin and process.stdout
            os.write(process.stdin.fileno(), b"%d\n" % order)
            assert process.stdout.readline() == b"solved\n"

        solve(1000)
        solve(10)
        daemon.kill()
        daemon.wait()
        solve(20)
        serve()
        solve(30)
        log = process.communicate()[1].decode()
    assert [line[7:] for line in log.splitlines() if line.startswith("dgesv_")] == [
        "system n=1000 (no_memory)",
        "rowband n=10",
        "system n=20 (no_daemon)",
        "rowband n=30",
    ]


def test_a_program_links_with_the_debian_package(tmp_path: Path) -> None:
    script = FOLDER.parent.parent / "packaging/build-deb"
    run(
        script, BINARY, tmp_path, LD_PRELOAD="", LD_LIBRARY_PATH="", DPKG_DEB_COMPRESSOR_TYPE="none"
    )
    run("dpkg-deb", "--extract", *tmp_path.glob("*.deb"), tmp_path)
    query = ["pkg-config", f"--with-path={tmp_path}/usr/lib/pkgconfig", "rowband"]
    assert run(*query, "--modversion").stdout in run(BINARY, "--version").stdout
    flags = run(*query, "--cflags", "--libs").stdout.split()
    linked = build(tmp_path / "linked", "-DCHECKED", *flags)
    variables = {"LD_PRELOAD": "", "LD_LIBRARY_PATH": str(tmp_path / "usr/lib")}
    assert run(linked, "checked", **variables).stderr == ""
    assert run(linked, "illegal", **variables).stdout == "DGESV 4\n"
    log = run(linked, "listen", text="9 99", ROWBAND_LAPACK_MIN="50", **variables).stderr
    assert answers(log) >= {"dgesv_ system", "dgesv_ rowband"}
    wide = build(tmp_path / "wide", *flags, *WIDE)
    assert "rowband" not in run(wide, "listen", text="50", **variables).stderr


def test_wide_integers_go_to_their_own_lapack(tmp_path: Path) -> None:
    assert "rowband" not in run(build(tmp_path / "wide", *WIDE), "listen", text="50").stderr

    # An interpreter may load modules of both kinds, each with its own LAPACK.
    modules = [build(tmp_path / "wide.so", "-shared", "-fPIC", *WIDE)]
    modules += [build(tmp_path / "narrow.so", "-shared", "-fPIC", "-l:liblapack.so.3")]
    script = """if True:
        import ctypes, sys
        for order, module in enumerate(2 * sys.argv[1:], 10):
            ctypes.CDLL(module).solve(ctypes.c_long(order), ctypes.c_double(2))"""
    lines = run(sys.executable, "-c", script, *modules).stderr.splitlines()
    assert [line.split()[1] for line in lines if "dgesv_" in line] == 2 * ["system", "rowband"]
