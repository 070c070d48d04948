"""The algorithms that fit a filter family on a basis, and the selection among them."""
