"""Writes objects, and recreates those whose immutable fields change."""
