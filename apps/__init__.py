"""The Django apps. Each imports only from the layers below it; pyproject.toml lists them."""
