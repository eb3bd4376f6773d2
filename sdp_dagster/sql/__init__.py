"""Reads Lakeflow SQL files into the same specs that onboarding files give."""
