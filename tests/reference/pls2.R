# Writes pls2.json. Run from the repository's root: Rscript tests/reference/pls2.R
suppressMessages(library(pls))
d <- read.csv("kpls/datasets/tecator.csv.xz")
X <- as.matrix(d[1:100])
Y <- as.matrix(d[c("water", "fat", "protein")])
values <- function(scale) {
  fit <- plsr(Y[1:200, ] ~ X[1:200, ], 12, method = "kernelpls", scale = scale)
  paste0("[", paste(sprintf("%.14g", predict(fit, X[201:205, ], 12)), collapse = ", "), "]")
}
writeLines(
  paste0('{"scaled": ', values(TRUE), ',\n "unscaled": ', values(FALSE), "}"),
  "tests/reference/pls2.json"
)
