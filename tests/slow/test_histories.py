import pytest

from tests.backends.spark.repair.histories import play


@pytest.mark.parametrize("seed", range(3))
def test_random_runs_and_repairs_give_the_rows_of_the_model(lake, seed):
    play(lake, seed, [None] * 14)
