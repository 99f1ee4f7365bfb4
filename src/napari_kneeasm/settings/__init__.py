"""Every setting, declared once. Imports nothing heavy, so that help is instant."""
