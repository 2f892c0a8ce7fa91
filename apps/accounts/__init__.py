"""Accounts, projects and roles."""
