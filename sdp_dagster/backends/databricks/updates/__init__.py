"""Starts and follows a pipeline's updates, and turns their events into results."""
