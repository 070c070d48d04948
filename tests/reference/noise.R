# Writes noise.json. Run from this folder, with the packages clubSandwich, mgcv and jsonlite.
ozone <- na.omit(read.csv("../../kpls/datasets/ozone.csv.xz"))
fit <- lm(ozone ~ ., ozone)
tests <- function(cluster) {
  table <- clubSandwich::coef_test(fit, vcov = "CR2", cluster = cluster, test = "Satterthwaite")
  list(se = table$SE, p = table$p_Satt)
}
mcycle <- read.csv("../../kpls/datasets/mcycle.csv.xz")
knots <- unique(mcycle$times)
spline <- mgcv::gam(accel ~ s(times, bs = "cr", k = length(knots)), data = mcycle,
                    knots = list(times = knots), method = "REML")
values <- list(rows = tests(seq_len(nrow(ozone))), months = tests(ozone$month),
               spline = list(dof = sum(spline$edf), fitted = unname(fitted(spline))))
jsonlite::write_json(values, "noise.json", digits = NA, auto_unbox = TRUE)
