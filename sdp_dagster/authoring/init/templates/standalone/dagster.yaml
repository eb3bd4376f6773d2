# For `dagster dev` in this folder, while DAGSTER_HOME is not set.
telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    # Each run starts a JVM.
    max_concurrent_runs: 2
