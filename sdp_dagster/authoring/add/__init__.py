"""The parts of `add`. Its entry point is `authoring.adding`."""
