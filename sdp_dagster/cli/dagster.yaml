telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    # Each run starts a JVM.
    max_concurrent_runs: 2
