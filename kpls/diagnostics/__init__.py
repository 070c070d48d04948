"""Model diagnostics: latent components, outlier tests and performance metrics."""
