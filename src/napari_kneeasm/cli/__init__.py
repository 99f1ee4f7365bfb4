"""The kneeasm command."""
