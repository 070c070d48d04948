"""Saving and loading: the schema of the current format, its codecs, and the migrations."""
