"""Conversion of user input to arrays and labels, and of arrays back to labeled results."""
