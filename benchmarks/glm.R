# glmrob at its defaults, on each problem in a folder: Rscript glm.R FAMILY FOLDER
# Prints the CPU seconds, the intercept and the slopes. A fit that fails has NaN.
suppressMessages(library(robustbase))
arguments <- commandArgs(trailingOnly = TRUE)
# It has no negative binomial family, so its Poisson fit stands in.
family <- switch(arguments[1], binomial = binomial(), gamma = Gamma("log"), poisson())
for (path in sort(list.files(arguments[2], full.names = TRUE))) {
  values <- readBin(path, "double", file.size(path) / 8)
  n <- values[1]
  y <- values[1 + seq_len(n)]
  X <- matrix(values[-seq_len(n + 1)], nrow = n)
  took <- system.time(gcFirst = FALSE, coefficients <- tryCatch(
    coef(suppressWarnings(glmrob(y ~ X, family = family))),
    error = function(e) rep(NaN, ncol(X) + 1)
  ))
  coefficients[is.na(coefficients)] <- NaN
  cat(sprintf("%.17g", c(took[[1]] + took[[2]], coefficients)), "\n")
}
