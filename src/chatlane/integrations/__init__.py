"""Bridges to other libraries. Each module needs its extra."""
