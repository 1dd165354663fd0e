"""The bundled demo data matches its generator and its catalog."""

import csv
import subprocess
import sys
from pathlib import Path

DATA = Path(__file__).parents[2] / "data"


def read_item_ids(name: str) -> list[str]:
    with (DATA / name).open(encoding="utf-8", newline="") as file:
        return [row["item_id"] for row in csv.DictReader(file)]


def test_generator_reproduces_the_committed_ratings(tmp_path: Path) -> None:
    subprocess.run([sys.executable, DATA / "generate.py", tmp_path], check=True)
    assert (tmp_path / "ratings.csv").read_bytes() == (DATA / "ratings.csv").read_bytes()


def test_every_rated_item_is_a_film() -> None:
    assert set(read_item_ids("ratings.csv")) <= set(read_item_ids("films.csv"))


def test_every_film_has_tastes() -> None:
    assert read_item_ids("tastes.csv") == read_item_ids("films.csv")
