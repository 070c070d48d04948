"""The migration from format 2 (release 0.2.0) to the parts of the current format.

Format 2 is a JSON tree of that release's classes and attributes. This package is the only place
that knows their names, and the constants that the release applied when it predicted. It imports
nothing from the fitting code, so changes there cannot alter the results from an old file.
"""
