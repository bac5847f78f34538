"""Bytes in from gateways and anchors; windows and labels out to the zones."""
