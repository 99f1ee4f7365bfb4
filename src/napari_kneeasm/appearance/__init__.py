"""What a boundary looks like in a scan."""
