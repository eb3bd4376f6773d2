"""A project of any size, in which each flow has side files and SQL of its own."""

import json
import random
from pathlib import Path

import yaml

PER_GROUP = 10
_NOUNS = ("order", "customer", "item", "invoice", "shipment", "account", "payment", "store", "supplier", "ticket")
_KINDS = {
    "STRING": ["name", "code", "status", "city", "country", "channel", "note"],
    "BIGINT": ["count", "number", "quantity", "rank"],
    "DECIMAL(12,2)": ["amount", "price", "tax", "discount"],
    "TIMESTAMP": ["created_at", "changed_at", "closed_at"],
}
_SELECTS = {
    "STRING": ("{c}", "upper(trim({c})) AS {c}", "coalesce({c}, 'none_{n}') AS {c}"),
    "BIGINT": ("{c}", "CAST({c} AS INT) AS {c}", "CASE WHEN {c} > {n} THEN 'high' ELSE 'low' END AS {c}_band"),
    "DECIMAL(12,2)": ("{c}", "round({c} * 1.{n}, 2) AS {c}_gross"),
    "TIMESTAMP": ("{c}", "to_date({c}) AS {c}_day"),
}
_RULES = {
    "STRING": ("length({c}) < {n}", "{c} NOT IN ('test', 'x{n}')"),
    "BIGINT": ("{c} BETWEEN 0 AND {n}",),
    "DECIMAL(12,2)": ("{c} >= 0 AND {c} < {n}",),
    "TIMESTAMP": ("{c} <= current_timestamp() + INTERVAL {n} MINUTES",),
}


def write_project(folder: Path, flows: int, per_group: int = PER_GROUP, target: dict | None = None) -> Path:
    """Each flow has a bronze, a quarantine and a silver table, 5 rules, 12 columns and 4 side files."""
    chance = random.Random(1)
    for name in ("flows", "schemas", "rules", "selects"):
        (folder / name).mkdir(parents=True)
    settings = {"onboarding": ["flows/*"], "variables": {"catalog": "main"}, "targets": {"dev": target or {}}}
    (folder / "sdp.yml").write_text(json.dumps(settings))
    for group, first in enumerate(range(0, flows, per_group)):
        suffix = ("json", "yml")[group % 2]
        rows = [_flow(folder, number, group, suffix, chance) for number in range(first, min(first + per_group, flows))]
        _write(folder / "flows" / f"group_{group}.{suffix}", rows)
    return folder


def _flow(folder: Path, number: int, group: int, suffix: str, chance: random.Random) -> dict:
    table = f"{chance.choice(_NOUNS)}_{number}"
    key = f"{table}_id"
    choices = [(f"{noun}_{word}", kind) for noun in _NOUNS for kind, words in _KINDS.items() for word in words]
    columns = chance.sample(choices, 10)

    def written(forms: dict, column: tuple[str, str]) -> str:
        return chance.choice(forms[column[1]]).format(c=column[0], n=chance.randrange(10, 10_000))

    ddl = ",\n".join(f"{name} {kind}" for name, kind in [(key, "BIGINT"), ("loaded_at", "TIMESTAMP"), *columns])
    (folder / "schemas" / f"{table}.ddl").write_text(ddl)
    bronze_rules = {
        "expect": {f"plausible_{column[0]}": written(_RULES, column) for column in columns[:2]},
        "expect_or_drop": {"has_key": f"{key} IS NOT NULL"},
        "expect_or_quarantine": {"no_key": f"{key} IS NULL"},
    }
    select = [key, "loaded_at", *(written(_SELECTS, column) for column in columns[:8])]
    transformation = {"target_table": table, "select_exp": select, "where_clause": [written(_RULES, columns[2])]}
    _write(folder / "rules" / f"{table}_bronze.{suffix}", bronze_rules)
    _write(folder / "rules" / f"{table}_silver.{suffix}", {"expect_or_fail": {"positive_key": f"{key} > 0"}})
    _write(folder / "selects" / f"{table}.{suffix}", [transformation])
    cdc = {"silver_cdc_apply_changes": {"keys": [key], "sequence_by": "loaded_at", "scd_type": 1 + number % 2}}
    return {
        "data_flow_id": str(number),
        "data_flow_group": f"group_{group}",
        "source_system": "erp",
        "source_format": "cloudFiles",
        "source_details": {
            "source_path_dev": f"/Volumes/main/landing/{table}",
            "source_schema_path": f"../schemas/{table}.ddl",
        },
        "bronze_catalog_dev": "{catalog}",
        "bronze_database_dev": "bronze",
        "bronze_table": table,
        "bronze_reader_options": {"cloudFiles.format": "json", "cloudFiles.rescuedDataColumn": "_rescued_data"},
        "bronze_table_properties": {"pipelines.reset.allowed": "false", "delta.appendOnly": "true"},
        "bronze_data_quality_expectations_json_dev": f"../rules/{table}_bronze.{suffix}",
        "bronze_catalog_quarantine_dev": "{catalog}",
        "bronze_database_quarantine_dev": "bronze",
        "bronze_quarantine_table": f"{table}_quarantine",
        "silver_catalog_dev": "{catalog}",
        "silver_database_dev": "silver",
        "silver_table": table,
        "silver_cluster_by": [key],
        "silver_transformation_json_dev": f"../selects/{table}.{suffix}",
        "silver_data_quality_expectations_json_dev": f"../rules/{table}_silver.{suffix}",
        **(cdc if number % 3 == 0 else {}),
    }


def _write(path: Path, value: object) -> None:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    as_json = path.suffix == ".json"
    path.write_text(json.dumps(value, indent=2) if as_json else yaml.dump(value, Dumper=dumper, sort_keys=False))
