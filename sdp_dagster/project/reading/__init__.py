"""What the readers of onboarding files and of SQL files share."""
