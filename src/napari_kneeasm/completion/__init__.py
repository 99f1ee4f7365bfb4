"""Whole bones from partial ones or from points, and models that learn from fragments."""
