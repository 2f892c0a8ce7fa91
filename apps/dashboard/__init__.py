"""The pages that show assets and jobs together."""
