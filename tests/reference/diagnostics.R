# Writes diagnostics.json from R's pls. From the repository's root:
#   Rscript tests/reference/diagnostics.R
suppressMessages(library(pls))

numbers <- function(x) paste0("[", paste(sprintf("%.12g", x), collapse = ","), "]")
rows <- function(x) paste0("[", paste(apply(unclass(x), 1, numbers), collapse = ","), "]")
object <- function(x) paste0("{", paste0('"', names(x), '":', x, collapse = ",\n"), "}")

# Fit on the first 40 complete rows, and take the next 10 as new ones.
diagnose <- function(name, response, method, scale) {
  table <- na.omit(read.csv(file.path("kpls", "datasets", paste0(name, ".csv.xz"))))
  X <- as.matrix(table[names(table) != response])
  training <- data.frame(y = table[1:40, response], X = I(X[1:40, ]))
  fit <- mvr(y ~ X, ncomp = 4, data = training, method = method, scale = scale)
  T <- unclass(scores(fit))
  new <- predict(fit, newdata = X[41:50, ], type = "scores")
  Z <- scale(X[1:40, ], scale = scale)
  object(c(
    scores = rows(T),
    loadings = rows(loadings(fit)),
    weights = rows(if (method == "svdpc") loadings(fit) else loading.weights(fit)),
    new_scores = rows(new),
    explained_x = numbers(explvar(fit) / 100),
    explained_y = numbers(diff(drop(R2(fit, estimate = "train")$val))),
    t2 = numbers(mahalanobis(T, colMeans(T), cov(T))),
    new_t2 = numbers(mahalanobis(new, colMeans(T), cov(T))),
    q = numbers(rowSums((Z - T %*% t(unclass(loadings(fit))))^2))
  ))
}

writeLines(object(c(
  version = paste0('"pls ', packageVersion("pls"), '"'),
  ozone_pls = diagnose("ozone", "ozone", "oscorespls", TRUE),
  ozone_pcr = diagnose("ozone", "ozone", "svdpc", TRUE),
  gasoline_pls = diagnose("gasoline", "octane", "oscorespls", FALSE)
)), file.path("tests", "reference", "diagnostics.json"))
