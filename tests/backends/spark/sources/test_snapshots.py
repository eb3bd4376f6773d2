from datetime import date

import pytest

from sdp_runtime.spec.formats.snapshots import snapshots_in
from tests.chaos.commits import failing
from tests.sandbox import failed_rows, notes, statuses

SCD1, SCD2 = ({"keys": ["id"], "scd_type": n} for n in (1, 2))
# Lakeflow's documented example.
FIRST = "id,city\n1,Oaxaca\n2,Monterrey\n3,Tijuana\n"
SECOND = "id,city\n2,Carmel\n3,Los Angeles\n4,Death Valley\n6,Kings Canyon\n"


def history(first, second):
    closed = [(1, "Oaxaca"), (2, "Monterrey"), (3, "Tijuana")]
    current = [(2, "Carmel"), (3, "Los Angeles"), (4, "Death Valley"), (6, "Kings Canyon")]
    return sorted([(*row, first, second) for row in closed] + [(*row, second, None) for row in current])


def test_files_and_tables_give_the_documented_history_which_outlives_a_refresh_of_its_source(lake):
    lake.snapshots("t", "landing/t/LOAD_", SCD1, "id INT, city STRING")
    lake.silver("t", "b.t", silver_apply_changes_from_snapshot=SCD2)
    lake.land("t", FIRST, "LOAD_9.csv")
    lake.land("t", "not a snapshot", "README.txt")
    lake.run()
    lake.land("t", SECOND, "LOAD_10.csv")

    results = lake.run("b.t", full_refresh=True) | lake.run()

    assert lake.rows("b.t") == [row[:2] for row in history(0, 1) if row[3] is None]
    assert lake.rows("s.t") == history(0, 1)
    assert statuses(results) == {"b.t": "unchanged", "s.t": "updated"}


def test_a_bad_snapshot_stops_the_table_and_changes_nothing(lake):
    tracked = SCD2 | {"track_history_except_column_list": ["note"]}
    rules = {"expect_or_drop": {"known": "city != '?'"}}
    row = lake.snapshots("t", "landing/t", tracked, "id INT, city STRING, note STRING", rules=rules)
    head = "id,city,note\n"
    lake.land("t", f"{head}1,a,x\n2,b,x\n,n,x\n", "2026-2-28.csv")
    lake.land("t", f"{head}1,a,y\n,n,x\n", "2026-03-02/part-0.csv")
    lake.land("t", f"{head}2,?,x\n", "2026-03-02/part-1.csv")
    first = lake.run()["b.t"]
    expected = [(None, "n", "x", 20260228, None), (1, "a", "y", 20260228, None), (2, "b", "x", 20260228, 20260302)]
    bad = {
        "2026-03-01.csv": (f"{head}1,a,x\n", "is late: the table already has version 20260302"),
        "2026-03-03.csv": (f"{head},,\n", "has no rows"),
        "2026-03-04.csv": ("", "is an empty file"),
        "2026-03-05.csv": (f"{head}1,a,x\n1,b,x\n", "1 of its keys come more often"),
        "2026-03-06.csv": ("id,note,city\n1,x,a\n", "header"),
        "2026-03-08.csv": (f"{head}1,Café,x\n".encode("cp1252"), "not UTF-8"),
        "2026-03-07.csv": (f"{head}one,a,x\n", "alformed"),
    }

    for name, (content, words) in bad.items():
        file = lake.land("t", content, name)
        error = lake.attempt()["b.t"].error
        assert words in error, error
        assert name in error
        file.unlink()

    assert failed_rows(first) == {"known": 1}
    assert lake.rows("b.t") == expected
    lake.land("t", head, "2026-03-03.csv")
    row["bronze_reader_options"] = {"allowEmptySnapshots": True}
    lake.run()
    assert lake.rows("b.t", "__END_AT") == [20260302, 20260303, 20260303]


def test_a_snapshot_that_a_killed_run_merged_may_come_again_corrected(lake):
    lake.snapshots("t", "landing/t", SCD2, "id INT, city STRING")
    lake.land("t", FIRST, "1.csv")
    lake.land("t", "id,city\n2,Wrong\n3,Los Angeles\n5,Wrong\n", "2.csv")
    with failing("merge b/t", RuntimeError("killed")):
        assert "2.csv" in lake.attempt()["b.t"].error
    lake.land("t", "id,city", "1.csv")
    lake.land("t", f"{SECOND}1,Oaxaca\n", "2.csv")
    lake.land("t", "id,city\n2,Half", "3.csv.tmp")

    result = lake.run()["b.t"]

    assert lake.rows("b.t") == [(1, "Oaxaca", 1, None), *history(1, 2)[1:]]
    assert "unfinished are not read: 3.csv.tmp" in notes(result)
    assert "not read again: 1.csv" in notes(result)


def test_a_hook_is_asked_until_it_has_no_more(lake):
    lake.write(
        "hooks.py",
        "from datetime import date\n"
        "def following(last, spec):\n"
        "    day = last.day + 1 if last else 1\n"
        "    if day > int(spec.readerConfigOptions['days']):\n"
        "        return None\n"
        "    rows = spark.read.csv(f\"{spec.sourceDetails['path']}{day}.csv\", spec.schema, header=True)\n"
        "    return rows, date(2026, 3, min(day, 2))\n",
    )
    lake.write("sdp.yml", {"hooks": {"bronze_next_snapshot_and_version": "hooks.py:following"}})
    folder = lake.folder.parent / "plain"
    row = lake.snapshots("t", f"{folder}/", SCD2, "id INT, city STRING", bronze_reader_options={"days": 2})
    for day, content in enumerate([FIRST, SECOND, FIRST], 1):
        lake.write(folder / f"{day}.csv", content)

    lake.run()
    row["bronze_reader_options"]["days"] = 3

    assert "which is not after datetime.date(2026, 3, 2)" in lake.attempt()["b.t"].error
    assert lake.rows("b.t") == history(date(2026, 3, 1), date(2026, 3, 2))


@pytest.mark.parametrize(
    ("names", "prefix", "versions"),
    [
        (["L_10.csv.bz2", "L_9.csv.lz4", "other"], "L_", [9, 10]),
        (["2026-10-1.json", "2026-3-15.json", "2026-4-1.json"], "", [20260315, 20260401, 20261001]),
        (["x_2026-03-01T08.30.00.csv", "x_2026-03-01T7.00.00.csv"], "", [20260301070000, 20260301083000]),
        (["day=20260302/a.parquet", "day=20260302/b.parquet", "day=20260301/a.parquet"], "", [20260301, 20260302]),
    ],
)
def test_the_numbers_in_names_are_the_versions(names, prefix, versions):
    assert [snapshot.version for snapshot in snapshots_in(names, prefix)] == versions


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["1.csv", "latest.csv"], "latest.csv has no number"),
        (["1.csv", "01.csv"], "do not tell"),
        (["2026-03-01.csv", "2026-03-01-2.csv"], "do not tell"),
        (["01-03-2026.csv"], "year comes last"),
        (["1234567890123456789.csv"], "18 digits"),
    ],
)
def test_names_that_give_no_order_are_refused(names, words):
    with pytest.raises(ValueError, match=words):
        snapshots_in(names, "")
