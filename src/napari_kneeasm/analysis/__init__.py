"""Scores, experiments and measurements."""
