"""Kernel functions, kernel feature maps and the centered kernel matrix."""
