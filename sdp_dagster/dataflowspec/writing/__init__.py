"""Turns specs into DataflowSpec rows, for `onboard`."""
