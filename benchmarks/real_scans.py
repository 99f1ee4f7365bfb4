"""What the benchmarks on real scans share: the data, and Dice."""

import argparse
from pathlib import Path

import numpy as np

import napari_kneeasm as ka

LEFT_OUT = ("03", "08", "13", "18", "23", "28", "33")


def arguments(description, parts=()):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--model", type=Path, help="instead of the starter")
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    return parser.parse_args()


def t1_cases(data):
    return ka.read_cohort(data / "t1-cohort")


def real_cases(data):
    """The seven T1 knees, then dess (which has no labels), fatsat and lowfield."""
    return t1_cases(data) + ka.read_cohort(data / "scans")


def dice(a, b, label):
    a, b = a == label, b == label
    return 2 * np.count_nonzero(a & b) / max(np.count_nonzero(a) + np.count_nonzero(b), 1)


def row(*cells):
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
