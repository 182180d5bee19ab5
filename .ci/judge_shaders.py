"""Judges the shaders that .ci/compilers filed in a chip's folder, and sums them up."""

import json
import sys
from pathlib import Path
from typing import Any

SOURCES = Path(__file__).parent.parent / "core" / "src"
MOST_SECONDS = 5
# On these chips, only the batches, which hold whole matrices in registers, and shading may spill.
SPILL_FREE = {"navi31", "dg2", "bmg"}
MAY_SPILL = {"solve_batch", "raster_shade"}


def total(record: dict[str, Any], *names: str) -> int:
    """A figure, under AMD's name or Intel's."""
    return sum(record["figures"].get(name, 0) for name in names)


def spills(record: dict[str, Any]) -> int:
    return total(record, "Spilled VGPRs", "Spill Count")


def fault(chip: str, kernel: str, record: dict[str, Any]) -> str | None:
    if "error" in record:
        return str(record["error"])
    shared = total(record, "LDS size", "Workgroup Memory Size")
    if shared > record["shared_memory"]:
        return f"needs {shared} bytes of shared memory"
    if spills(record) and chip in SPILL_FREE and kernel not in MAY_SPILL:
        return f"spills {spills(record)} registers"
    return f"took {record['seconds']:.1f} s" if record["seconds"] > MOST_SECONDS else None


def is_unreached(source: Path, texts: list[str], features: dict[str, bool]) -> bool:
    """Whether no test dispatched a shader that the chip could run."""
    text = source.read_text()
    needs = {
        "tiles": "coopMat" in text,
        "integer_tiles": source.name.startswith("slice"),
        "f64": "double" in text or "Doubles" in text or "READ(" in text,
    }
    is_runnable = all(features[name] for name, is_needed in needs.items() if is_needed)
    return is_runnable and not any(text in whole for whole in texts)


def main(folder: Path) -> int:
    faults = []
    records = {}
    shaders = sorted(folder.glob("*.comp"))
    for shader in shaders:
        file = shader.with_suffix(".json")
        record = json.loads(file.read_text()) if file.exists() else {"error": "ended the compiler"}
        if why := fault(folder.name, shader.stem.rpartition("-")[0], record):
            faults.append(f"{shader}: {why}")
        if "error" not in record:
            records[shader.stem] = record
    texts = [shader.read_text() for shader in shaders]
    features = json.loads((folder / "features").read_text())
    unreached = (it for it in SOURCES.rglob("*.comp") if is_unreached(it, texts, features))
    faults += [f"{source}: no test reached it" for source in unreached]

    slowest = max(records, key=lambda name: records[name]["seconds"])
    spilling = sorted({name.rpartition("-")[0] for name in records if spills(records[name])})
    print(
        f"{folder.name}: {len(records)} shaders compiled;",
        f"{slowest} took longest, {records[slowest]['seconds']:.1f} s;",
        f"spills in: {', '.join(spilling) or 'none'}",
    )
    print(*faults, sep="\n", end="\n" if faults else "")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
