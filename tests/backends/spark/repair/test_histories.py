from tests.backends.spark.repair.histories import play


def test_a_history_of_runs_and_repairs_gives_the_rows_of_the_model(lake):
    play(lake, 1, ["run", "replay", "rewind", "replay", "vacuum", "run"])
