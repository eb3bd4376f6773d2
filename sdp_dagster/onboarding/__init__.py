"""Reads SDP-META's onboarding files, and the side files that they name, into tables."""
