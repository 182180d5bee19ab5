"""Solves the corpus with Rowband and with LAPACK's ?gesv, and prints a table by family.

Medians are of max|x - exact| / max|exact|, in roundoffs, and are at least 8. `beyond` counts ok
answers further off than twice their error_bound, and `worse` those that are silently over 100
times worse than gesv's. `said` counts warnings and failures. `easy` systems are those where gesv
has half its digits right, and `alarms` the warnings and failures among them. The exit code is 1
if a promise is broken. `corpus.systems.system(FAMILY, INDEX)` gives any system again.

With --routine, another routine meets its own rival in LAPACK, and must say so if it is over 10
times worse. Its medians and alarms are shown, and not judged.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from .families import FAMILIES
from .references import References, default_file
from .routines import ROUTINES, try_routine
from .systems import QUICK_PER_FAMILY, SHAPES, System, system
from .trial import Trial, attempt, broken_promises, medians, silent_errors

ROW = "{:<17}{:>8}{:>9}{:>9}{:>7}{:>6}{:>5}{:>5}{:>7}  {}"
HEADINGS = "systems median LAPACK beyond worse said easy alarms factors"
FIGURES = ("error_bound", "rcond", "backward_error", "componentwise_error", "refinement_steps")


def row(name: str, trials: Sequence[Trial]) -> str:
    rungs = Counter(it.report.get("factors", "none") for it in trials)
    return ROW.format(
        name,
        len(trials),
        *(f"{median:.2g}" for median in medians(trials)),
        sum(it.is_beyond_bound for it in trials),
        sum(it.is_silently_worse for it in trials),
        sum(it.says_so for it in trials),
        sum(it.is_easy for it in trials),
        sum(it.is_false_alarm for it in trials),
        ", ".join(f"{rung} {count}" for rung, count in sorted(rungs.items())),
    )


def print_offence(trial: Trial) -> None:
    offences = {
        "beyond": trial.is_beyond_bound,
        "worse": trial.is_silently_worse,
        "alarm": trial.is_false_alarm,
    }
    if names := [name for name, holds in offences.items() if holds]:
        report = trial.report
        print(
            f"    {', '.join(names)}: {trial.name}:",
            f"error {trial.error:.1e}, LAPACK {trial.lapack_error:.1e};",
            report["status"],
            report.get("factors", ""),
            *(f"{figure}={report[figure]:.2g}" for figure in FIGURES if figure in report),
        )


def run(systems: dict[str, list[System]], flags: argparse.Namespace, way: str) -> list[str]:
    """Prints one table, and gives the promises that it shows broken."""
    options = {"devices": flags.devices, "precision": flags.precision}
    print(ROW.format(way, *HEADINGS.split()))
    families: dict[str, list[Trial]] = {}
    with References(flags.references) as references:
        for family, members in systems.items():
            if way in ROUTINES:
                trials = list(
                    filter(None, (try_routine(way, it, references, **options) for it in members))
                )
            else:
                trials = [attempt(it, references.of(it), way, **options) for it in members]
            if trials:
                families[family] = trials
                print(row(family, trials), flush=True)
            for trial in trials if flags.verbose else []:
                print_offence(trial)
    print(row("all", [trial for trials in families.values() for trial in trials]))
    broken = (silent_errors if way in ROUTINES else broken_promises)(families)
    print("", *broken or ["Every promise holds."], "", sep="\n")
    return broken


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m corpus", description=__doc__)
    add = parser.add_argument
    add("--devices", help="as in rowband solve")
    add("--precision", help="as in rowband solve")
    add("--quick", action="store_true", help=f"only {QUICK_PER_FAMILY} systems of each family")
    add(
        "--largest", type=int, default=sys.maxsize, metavar="ORDER", help="leave out larger systems"
    )
    add("--family", action="append", choices=FAMILIES, metavar="NAME", help="may be repeated")
    add("--batch", action="store_true", help="run again, with each system in a stack")
    add("--many", action="store_true", help="and with many right-hand sides, from order 65")
    add("--routine", action="append", choices=ROUTINES, help="in place of solve; may be repeated")
    add("--verbose", action="store_true", help="list each offending system")
    add("--references", type=Path, default=default_file(), metavar="FILE", help="exact solutions")
    flags = parser.parse_args(arguments)
    shapes = SHAPES[:QUICK_PER_FAMILY] if flags.quick else SHAPES
    indices = [index for index, (orders, *_) in enumerate(shapes) if orders[-1] <= flags.largest]
    systems = {it: [system(it, index) for index in indices] for it in flags.family or FAMILIES}
    broken = [it for way in flags.routine or ["alone"] for it in run(systems, flags, way)]
    if flags.batch:
        broken += run(systems, flags, "stacked")
    if flags.many:
        large = {name: [it for it in every if len(it.a) > 64] for name, every in systems.items()}
        broken += run({name: some for name, some in large.items() if some}, flags, "repeated")
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
