"""Brings a workspace's pipelines up to date with the project."""
