"""Warp one template onto every case."""
