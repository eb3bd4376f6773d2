"""The text of a new project. `@name@` stands for a value, since braces and `$` belong to the files."""

# By path: the kind of its JSON Schema if it has one, and its text.
PROJECT: dict[str, tuple[str | None, str]] = {
    "sdp.yml": (
        "settings",
        """\
onboarding: [flows/*.yml]
# For joins and aggregates, write materialized views into gold/*.sql, and then list them:
# sql: [{files: gold/*.sql, group: orders, catalog: "{uc_catalog_name}", schema: "{uc_schema_name}"}]
# To check names and comments, and to get audit columns and table properties:
# conventions: medallion
default_target: dev
variables:
  uc_catalog_name: @catalog@
  uc_schema_name: @schema@
targets:
  dev:
    backend: spark
    warehouse: .sdp/warehouse
    # The flows name a Unity Catalog volume. On this target, a local folder stands in for it.
    paths:
      /Volumes/{uc_catalog_name}/{uc_schema_name}/landing: data
  prod:
    backend: databricks
    # Pipelines are found by name, so each project in a workspace needs its own prefix.
    pipeline_prefix: @pipeline_prefix@
""",
    ),
    "flows/orders.yml": (
        "onboarding",
        """\
- data_flow_id: "100"
  data_flow_group: orders
  source_format: cloudFiles
  source_details:
    source_path_dev: /Volumes/{uc_catalog_name}/{uc_schema_name}/landing/orders
    source_path_prod: /Volumes/{uc_catalog_name}/{uc_schema_name}/landing/orders
    source_schema_path: ../schemas/orders.ddl

  bronze_catalog_dev: "{uc_catalog_name}"
  bronze_catalog_prod: "{uc_catalog_name}"
  bronze_database_dev: "{uc_schema_name}"
  bronze_database_prod: "{uc_schema_name}"
  bronze_table: bronze_orders
  bronze_table_comment: Orders as they arrived.
  bronze_reader_options:
    cloudFiles.format: csv
    cloudFiles.rescuedDataColumn: _rescued_data
    header: "true"

  silver_catalog_dev: "{uc_catalog_name}"
  silver_catalog_prod: "{uc_catalog_name}"
  silver_database_dev: "{uc_schema_name}"
  silver_database_prod: "{uc_schema_name}"
  silver_table: silver_orders
  silver_table_comment: Valid orders, with their amount.
  silver_transformation_json_dev: ../transformations/silver_orders.yml
  silver_transformation_json_prod: ../transformations/silver_orders.yml
  silver_quality_engine: lakeflow
  silver_quality_rules_path_dev: ../rules/silver_orders.yml
  silver_quality_rules_path_prod: ../rules/silver_orders.yml

  silver_catalog_quarantine_dev: "{uc_catalog_name}"
  silver_catalog_quarantine_prod: "{uc_catalog_name}"
  silver_database_quarantine_dev: "{uc_schema_name}"
  silver_database_quarantine_prod: "{uc_schema_name}"
  silver_quarantine_table: silver_orders_quarantine
  silver_quarantine_table_comment: Orders that broke a rule, which _errors names.
""",
    ),
    "transformations/silver_orders.yml": (
        "transformations",
        """\
- target_table: silver_orders
  select_exp:
    - order_id
    - customer_id
    - order_date
    - upper(country) AS country
    - quantity
    - quantity * unit_price AS amount
""",
    ),
    "rules/silver_orders.yml": (
        "rules",
        """\
# Each rule describes good rows, and is an asset check.
expect_or_fail:
  has_order_id: order_id IS NOT NULL
expect_or_quarantine:
  has_customer_id: customer_id IS NOT NULL
  quantity_is_positive: quantity > 0
""",
    ),
    "schemas/orders.ddl": (
        None,
        """\
order_id BIGINT,
customer_id BIGINT,
order_date DATE,
country STRING,
quantity INT,
unit_price DECIMAL(10, 2)
""",
    ),
    "data/orders/orders_001.csv": (
        None,
        """\
order_id,customer_id,order_date,country,quantity,unit_price
1,11,2026-01-05,de,2,9.50
2,12,2026-01-05,fr,1,24.00
3,11,2026-01-06,de,3,4.25
4,13,2026-01-06,nl,0,12.00
5,14,2026-01-07,fr,5,1.80
""",
    ),
}

GITIGNORE = """\
.sdp/
.tmp_dagster_home*/
.venv/
__pycache__/
junit.xml
"""

WORKSPACE = """\
# For `dagster dev` in this folder. SDP_TARGET chooses another target than the default.
load_from:
  - python_module:
      module_name: sdp_dagster.definitions
      location_name: sdp
      working_directory: .
"""

INSTANCE = """\
# For `dagster dev` in this folder, while DAGSTER_HOME is not set.
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    # Each run starts a JVM.
    max_concurrent_runs: 2
"""

REQUIREMENTS = """\
# A copy of the sdp-dagster that made this project, because no public index has the package.
# To upgrade, name a newer wheel or a git+ URL here, install it, and run `sdp-dagster schema --write`.
./@wheel@
"""

WORKFLOW = """\
name: pipelines
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
defaults:
  run:
    working-directory: @folder@
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # plan reads the base commit
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - run: pip install -r requirements.txt
      - run: sdp-dagster validate --target dev --strict --github
      - run: sdp-dagster validate --target prod --strict --github
      - if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: >-
          sdp-dagster plan --target prod --against "$BASE" --fail-on full_refresh
          --markdown >> "$GITHUB_STEP_SUMMARY"
      - run: sdp-dagster materialize --target dev --junit junit.xml
      - if: always()
        uses: actions/upload-artifact@v5
        with:
          name: junit
          path: @report@
  deploy:
    # Skipped until the repository has the variable DATABRICKS_HOST.
    if: github.event_name == 'push' && vars.DATABRICKS_HOST != ''
    needs: check
    runs-on: ubuntu-latest
    environment: production
    concurrency: deploy
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - run: sdp-dagster deploy --target prod
        env:
          DATABRICKS_HOST: ${{ vars.DATABRICKS_HOST }}
          DATABRICKS_CLIENT_ID: ${{ vars.DATABRICKS_CLIENT_ID }}
          DATABRICKS_CLIENT_SECRET: ${{ secrets.DATABRICKS_CLIENT_SECRET }}
"""

README = """\
# Pipelines of @database@

Each row in `flows/` declares Delta tables, which sdp-dagster runs as Dagster assets. You need Python 3.11 or later and
Java 17 or later.

```sh
pip install -r requirements.txt
sdp-dagster validate
sdp-dagster materialize   # on local Spark, from data/
sdp-dagster query "SELECT * FROM @database@.silver_orders"
sdp-dagster dev           # the Dagster UI
```

One sample order has no quantity. It goes to `silver_orders_quarantine`, and its check ends as a warning.

| Path | Holds |
|---|---|
| `sdp.yml` | Variables, and the targets `dev` (Spark) and `prod` (Databricks) |
| `flows/` | Onboarding files. `sdp-dagster add --from-folder data` adds rows for new data |
| `schemas/`, `transformations/`, `rules/` | The columns of sources, and the selects and rules of silver tables |
| `data/` | Samples that stand in for the volume `landing` on `dev` |
| `.sdp-schemas/` | JSON Schemas for your editor. `sdp-dagster schema --write` renews them |

## Production

1. In Databricks, create the schema `@database@` and a volume `landing` in it. Put order files into its folder `orders`.
2. Look at the pipelines with `sdp-dagster deploy --target prod --dry-run`.
3. Set `DATABRICKS_HOST` and `DATABRICKS_TOKEN`, and run `sdp-dagster materialize --target prod`.

On GitHub, the workflow checks each pull request. It deploys from `main` once the repository has the variables
`DATABRICKS_HOST` and `DATABRICKS_CLIENT_ID` and the secret `DATABRICKS_CLIENT_SECRET` of a service principal.
"""
