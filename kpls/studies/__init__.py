"""Studies that refit a model many times: comparison, calibration, simulation, Jacobian checks."""
