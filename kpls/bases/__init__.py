"""Spectral decompositions of the training inputs. They depend on X alone, never on y."""
