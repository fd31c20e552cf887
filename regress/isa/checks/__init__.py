"""Applies rules, limits and FileCheck patterns to a kernel, and reports findings."""
