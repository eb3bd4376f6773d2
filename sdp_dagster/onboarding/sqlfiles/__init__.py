"""Lakeflow SQL files to the same specs that onboarding files give."""
