onboarding: [flows/*]
sql:
  - files: gold/*.sql
    group: reporting
    catalog: "{uc_catalog_name}"
    schema: gold
default_target: dev
variables:
  uc_catalog_name: retail
targets:
  dev:
    backend: spark
    warehouse: .sdp/warehouse
    # The flows name Unity Catalog volumes, as they would in production.
    paths:
      /Volumes/retail/landing: data/landing
  # Pass your own catalog with --var uc_catalog_name=NAME.
  databricks:
    env: dev
    backend: databricks
groups:
  master_data:
    owners: ["team:crm"]
  orders:
    owners: ["team:sales"]
    schedule: "0 * * * *"
    pipeline_mode: combined
