# lmrob's estimates and standard errors, at its defaults, for every problem in a folder.
# Usage: Rscript intervals.R FOLDER. The files are as for peers.R.
suppressPackageStartupMessages(library(robustbase))
set.seed(0)
for (path in list.files(commandArgs(trailingOnly = TRUE)[1], full.names = TRUE)) {
  values <- readBin(path, "double", file.size(path) / 8)
  table <- matrix(values[-1], nrow = values[1])
  fit <- suppressWarnings(lmrob(table[, 1] ~ table[, -1]))
  errors <- if (fit$converged) sqrt(diag(vcov(fit))) else NaN * coef(fit)
  writeLines(paste(sprintf("%.17g", c(coef(fit), errors)), collapse = " "))
}
