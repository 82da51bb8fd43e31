# SPDX-License-Identifier: BSD-3-Clause
"""The standard inputs of the benchmarks. All are seeded."""

import itertools
import random
import string
from pathlib import Path

PACKETS = 10_000_000
CAPTURES = {"zipf": (), "uniform": ("--flows", "1000000", "--skew", "0")}

WORDS = 20_000_000
WORDS_PER_LINE = 10
VOCABULARY = 50_000


def write_text(path: Path) -> None:
    """Words of 2 to 14 letters, whose frequency falls with their rank."""
    generator = random.Random(1)
    lengths = (round(generator.triangular(2, 14, 4)) for _ in range(2 * VOCABULARY))
    candidates = ("".join(generator.choices(string.ascii_lowercase, k=k)) for k in lengths)
    known = list(dict.fromkeys(candidates))[:VOCABULARY]
    ranks = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    with path.open("w") as file:
        file.writelines(
            " ".join(generator.choices(known, cum_weights=ranks, k=WORDS_PER_LINE)) + "\n"
            for _ in range(WORDS // WORDS_PER_LINE)
        )
