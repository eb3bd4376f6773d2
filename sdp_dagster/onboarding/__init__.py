"""Onboarding files to a registry and diagnostics. Only this package knows the format's spellings."""
