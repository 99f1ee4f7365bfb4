"""Volumes and surfaces in LPS millimetres, and the ways between them."""
