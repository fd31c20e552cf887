"""Findings as text, JSON, JUnit, Markdown and the dashboard."""
