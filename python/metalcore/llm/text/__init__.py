"""Text into tokens and back, and chat templates."""
