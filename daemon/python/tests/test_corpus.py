"""The corpus's references are right, and its judge finds each kind of broken promise."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import rowband
from corpus.families import FAMILIES
from corpus.references import References
from corpus.systems import SHAPES, System, system
from corpus.trial import Trial, attempt, broken_promises

ROUNDOFF = 2.0**-53
GOOD = Trial("", ROUNDOFF, 1e-14, 1e-14, {"status": "ok", "error_bound": 1e-14}, warned=False)


def test_the_corpus_has_two_thousand_systems_in_double_precision():
    assert len(FAMILIES) >= 24
    assert len(FAMILIES) * sum(dtype in "dD" for *_, dtype in SHAPES) >= 2000


@pytest.mark.parametrize("scale", [1, 2.0**-1040, 2.0**1000])
@pytest.mark.parametrize("phase", [1, 1j])
def test_a_stored_reference_measures_an_error_under_one_roundoff(tmp_path, scale, phase):
    third = System("", 0, np.array([[3.0 * phase]]), np.array([[scale * phase * phase]]))
    with References(tmp_path / "exact.npz") as references:
        references.of(third)
    stored = References(tmp_path / "exact.npz")
    assert list(stored.arrays) == [third.key]
    error = abs(3 * Fraction(scale / 3) / Fraction(scale) - 1)
    exact = stored.of(third)
    assert exact.error_of(np.array([[scale / 3 * phase]])) == pytest.approx(error, 1e-6, 0)
    assert exact.error_of(np.array([[np.nan]])) == np.inf


@pytest.mark.parametrize(
    ("count", "change", "words"),
    [
        (1, {"error": 2.1e-14}, "beyond"),
        (1, {"error": 2.1e-14, "warned": True}, "beyond"),
        (1, {"error": 1.1e-12, "report": {"status": "ok", "error_bound": 1e-3}}, "silently"),
        (101, {"error": 1.6e-14}, "median"),
        (2, {"warned": True}, "alarms"),
        (2, {"error": np.inf, "report": {"status": "singular"}}, "alarms"),
    ],
)
def test_the_judge_finds_each_broken_promise(count, change, words):
    assert broken_promises({"family": [GOOD] * 200}) == []
    trials = [replace(GOOD, **change)] * count + [GOOD] * (200 - count)
    (broken,) = broken_promises({"family": trials})
    assert words in broken


def test_a_wrong_answer_is_caught(tmp_path, monkeypatch):
    easy = system("integer", 0)
    exact = References(tmp_path / "exact.npz").of(easy)
    assert not attempt(easy, exact).is_beyond_bound
    x, report = rowband.solve(easy.a, easy.b, return_report=True)
    monkeypatch.setattr(rowband, "solve", lambda *_, **__: (x * (1 + 1e-6), report))
    trial = attempt(easy, exact)
    assert trial.is_beyond_bound and trial.is_silently_worse
