# Writes metrics.json. Run from the repository's root: Rscript tests/reference/metrics.R
suppressMessages(library(pls))
data(gasoline)
train <- gasoline[1:50, ]
test <- gasoline[51:60, ]
folds <- split(1:50, rep(1:5, 10))
NIR <- train$NIR  # crossval() looks for it outside the data when it rebuilds msc()
values <- function(fit, tested) {
  at <- function(measure, estimate) {
    measure(fit, estimate, newdata = test, ncomp = 4, intercept = FALSE)$val[1]
  }
  found <- c(rmsec = at(RMSEP, "train"), rmsecv = at(RMSEP, "CV"), r2 = at(R2, "train"), q2 = at(R2, "CV"))
  if (tested) found <- c(found, rmsep = at(RMSEP, "test"), r2p = at(R2, "test"))
  paste0("{", paste0('"', names(found), '": ', sprintf("%.12g", found), collapse = ", "), "}")
}
plain <- plsr(octane ~ NIR, 4, data = train, validation = "CV", segments = folds)
corrected <- crossval(plsr(octane ~ msc(NIR), 4, data = train), segments = folds)
writeLines(
  paste0('{"plain": ', values(plain, TRUE), ',\n "msc": ', values(corrected, FALSE), "}"),
  "tests/reference/metrics.json"
)
