"""The scikit-learn estimators, their frozen configurations, and the fit that they share."""
