"""Projects that are too large, or multiply what they share. As a program, reads a project under a memory cap."""

import json
import resource
import sys
import time
from pathlib import Path

from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import read_project

MIB = 1 << 20
FULL = 64 * MIB - 100
RULES = "bronze_data_quality_expectations_json_dev"


def rows(count=1, details=None, **fields):
    def row(i):
        return {
            "data_flow_id": str(i),
            "data_flow_group": f"g{i // 100}",
            "source_format": "cloudFiles",
            "source_details": {"source_path_dev": f"in/{i}", **(details or {})},
            "bronze_database_dev": "b",
            "bronze_table": f"t{i}",
            "bronze_reader_options": {"cloudFiles.format": "json"},
        } | {name: value(i) if callable(value) else value for name, value in fields.items()}

    return {"onboarding.json": [row(i) for i in range(count)]}


def ruled(*conditions, count=1):
    return rows(count, **{RULES: "r.json"}) | {"r.json": {"expect": {f"r{i}": c for i, c in enumerate(conditions)}}}


def typed(ddl, count=1, **fields):
    return rows(count, {"source_schema_path": "a.ddl"}, **fields) | {"a.ddl": ddl}


def selected(select, ddl="id INT"):
    silver = {"silver_database_dev": "s", "silver_table": "t", "silver_transformation_json_dev": "t.json"}
    return typed(ddl, **silver) | {"t.json": [{"target_table": "t", "select_exp": select}]}


def reading(count, name):
    def details(i):
        return {"source_database": "b", "source_table": name(i)}

    return rows(count, source_format="delta", source_details=details, bronze_reader_options=None)


def columns(count):
    return ", ".join(f"c{i} INT" for i in range(count))


def numbered(count, stem="k", value="v"):
    return {f"{stem}{i}": value for i in range(count)}


def filled(start, piece, end="", name="onboarding.json"):
    piece = piece.encode()
    return {name: start.encode() + piece * (FULL // len(piece)) + end.encode()}


def in_yaml(start, piece, end=""):
    return filled(start + "# data_flow_id\n", piece, end, "onboarding.yml")


def listed(files):
    return files | {"sdp.yml": {"onboarding": ["onboarding*"]}}


def nest(opening, inner, closing, depth):
    return opening * depth + inner + closing * depth


# By name: what makes the files, and the code of an error that they give. These take a moment each.
QUICK = {
    "long value": (lambda: listed(filled('["😀', "a", '"]')), "limit"),
    "open quotes": (lambda: listed({"onboarding.json": '["' + '\\"' * 400_000}), "syntax"),
    "long rule": (lambda: ruled("a+" * 400_000 + "a"), "bad-sql"),
    "long DDL": (lambda: typed(columns(200_000)), "limit"),
    "deep DDL": (lambda: typed("a " + nest("ARRAY<", "INT", ">", 5000)), "bad-ddl"),
    "cycles": (lambda: reading(2000, lambda i: f"t{i}"), "cycle"),
    "broken side file": (lambda: rows(2000, **{RULES: "r.json"}) | {"r.json": "[" + "1," * 400_000}, "syntax"),
    "bad settings": (lambda: rows() | {"sdp.yml": {"targets": numbered(5000, value={"ansi": "x"})}}, "unknown-field"),
    "options": (lambda: rows(bronze_reader_options={"cloudFiles.format": "json", **numbered(30_000, "fs.")}), None),
    "wide select": (lambda: selected([f"c{i}" for i in range(30_000)], columns(30_000)), None),
    "credentials": (lambda: rows(bronze_table_properties={"jaas.config": "secret" * 50_000}), None),
}
# These take seconds each.
SLOW = {
    "numbers": (lambda: listed(filled("[", "1,", "1]")), "limit"),
    "maps": (lambda: listed(filled("[", "{},", "{}]")), "limit"),
    "blank lines": (lambda: filled('["data_flow_id 😀"', "\n", "]"), "bad-value"),
    "wide values": (lambda: filled('["data_flow_id"', ',"😀' + "a" * 1000 + '"', "]"), "bad-value"),
    "YAML items": (lambda: in_yaml("", "- a\n"), "limit"),
    "YAML anchors": (lambda: listed({"onboarding.yml": "".join(f"- &a{i} b\n" for i in range(2_100_000))}), "limit"),
    "YAML value": (lambda: in_yaml("", "a", "😀"), "limit"),
    "YAML blank lines": (lambda: in_yaml("", "\n", "]"), "syntax"),
    "many settings": (lambda: rows() | {"sdp.yml": {"targets": numbered(99_000, value={})}}, "unknown-target"),
    "long hook": (
        lambda: rows() | {"h.py": "a=1\n" * (MIB // 4), "sdp.yml": {"hooks": {"source_formats": {"a": "h.py:a"}}}},
        None,
    ),
    "most flows": (lambda: typed(columns(30), 20_000, bronze_table_comment="x" * 2800), None),
}


def write(case, folder):
    make, _ = (QUICK | SLOW)[case]
    for name, content in make().items():
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
    # Only so that a hang ends.
    resource.setrlimit(resource.RLIMIT_CPU, (40, 40))
    found = read_project(Path(sys.argv[1]), Overrides()).diagnostics
    errors = sorted({d.code for d in found if d.severity == "error"})
    print(json.dumps({"errors": errors, "seconds": round(time.process_time(), 1)}))
