"""Train knee models and apply them to scans."""
