# Writes peers.json: values from R's pls, multcomp, smooth.spline and loess on the bundled data.
# Usage, from the repository's root: Rscript tests/reference/peers.R
suppressMessages({library(pls); library(multcomp); library(jsonlite)})
read <- function(name) na.omit(read.csv(sprintf("kpls/datasets/%s.csv.xz", name)))
out <- list()

tecator <- read("tecator")
X <- as.matrix(tecator[1:100]); y <- tecator$water
segments <- split(seq_along(y), (seq_along(y) - 1) %% 10)
fit <- plsr(y ~ X, ncomp = 30, scale = TRUE, method = "oscorespls", validation = "CV", segments = segments)
out$tecator_fitted <- fitted(fit)[1:20, 1, c(1, 5, 14, 30)]
out$tecator_cv_error <- colMeans((fit$validation$pred[, 1, ] - y)^2)

ozone <- read("ozone")
X <- as.matrix(ozone[1:12]); y <- ozone$ozone
fit <- plsr(y ~ X, ncomp = 4, method = "oscorespls", validation = "LOO", jackknife = TRUE)
out$ozone_jackknife_se <- sqrt(as.vector(var.jack(fit, ncomp = 4)))

set.seed(1)
tests <- glht(lm(y ~ X), linfct = cbind(0, diag(12)))
accurate <- mvtnorm::GenzBretz(maxpts = 1e6, abseps = 1e-5)
out$ozone_ols_critical <- attr(confint(tests, calpha = adjusted_calpha(algorithm = accurate))$confint, "calpha")
out$ozone_ols_p <- as.vector(summary(tests, test = adjusted(maxpts = 1e6, abseps = 1e-5))$test$pvalues)

mcycle <- read("mcycle")
out$grid <- seq(0, 60, by = 2.5)
spline <- smooth.spline(mcycle$times, mcycle$accel, df = 12, all.knots = TRUE)
out$spline_dof <- spline$df
out$spline <- sapply(0:2, function(order) predict(spline, out$grid, deriv = order)$y)
for (degree in 0:2) {
  fit <- loess(accel ~ times, mcycle, span = 0.3, degree = degree, surface = "direct", statistics = "exact")
  at <- predict(fit, data.frame(times = out$grid), se = TRUE)
  out[[paste0("loess", degree)]] <- list(dof = fit$trace.hat, sigma = fit$s, fit = unname(at$fit), se = unname(at$se.fit))
}
write_json(out, "tests/reference/peers.json", digits = NA, auto_unbox = TRUE)
