"""Standard errors, intervals and tests, for any method that implements `Design` and `Path`."""
