"""The `add` command, which writes onboarding rows for the sources that it finds."""
