"""Each piece of work beside its baseline, in one run. See docs/reference/performance.md."""
