import numpy as np
import pandas as pd
import pytest
from databases import database, engine  # noqa: F401

from anyreg.regression.blocks import BlockReader


@pytest.fixture(scope="session")
def frame():
    rng = np.random.default_rng(0)
    size = 120
    return pd.DataFrame(
        {
            "y": rng.normal(size=size),
            "x": rng.uniform(1, 5, size),
            "z": rng.normal(size=size),
            "g": rng.choice(["c", "None", "b", "a"], size),
            "h": rng.choice(["v", "u", "w"], size),
            "k": rng.choice([10, 2, 33], size),
            "flag": rng.random(size) < 0.5,
        }
    )


@pytest.fixture(scope="session")
def read():
    """Read batches, and give the reader, the matrix in the user's coding, and the outcome."""

    def run(formula, *batches, **options):
        reader = BlockReader(formula, **options)
        blocks = [block for batch in batches for block in reader.read(batch)]
        padded = [np.pad(b.X, [(0, 0), (0, reader.design.width - b.X.shape[1])]) for b in blocks]
        matrix = np.vstack(padded) @ np.linalg.inv(reader.design.contrasts)
        return reader, matrix, np.concatenate([block.y for block in blocks])

    return run


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
