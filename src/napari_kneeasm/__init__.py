"""Segment knee MRI with active shape models."""
