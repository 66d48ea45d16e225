"""Expressions, and typed columns to design matrices."""
