"""Local polynomial, nearest-neighbor and user-defined smoothers."""
