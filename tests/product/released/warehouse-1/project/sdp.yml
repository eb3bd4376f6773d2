onboarding: [flows.yml]
sql:
  - {files: views.sql, group: shop, catalog: shop, schema: gold}
default_target: dev
targets:
  dev:
    backend: spark
    paths: {/Volumes/shop/landing: landing}
  cloud: {env: dev, backend: databricks}
groups:
  # Bronze and silver run side by side, so one kill can catch a table of each.
  shop: {pipeline_mode: combined}
