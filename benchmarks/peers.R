# Fit every problem in a folder with one of robustbase's estimators, at its defaults or a preset.
# Usage: Rscript peers.R TOOL FOLDER. Each file holds a row count, then y, then X by columns.
suppressPackageStartupMessages(library(robustbase))
arguments <- commandArgs(trailingOnly = TRUE)
estimate <- switch(arguments[1],
  lmrob = function(X, y) lmrob(y ~ X),
  "lmrob, KS2014" = function(X, y) lmrob(y ~ X, setting = "KS2014"),
  # The robust distances that ltsReg computes by default are not part of the fit.
  ltsReg = function(X, y) ltsReg(X, y, mcd = FALSE)
)
set.seed(0)
for (path in list.files(arguments[2], full.names = TRUE)) {
  values <- readBin(path, "double", file.size(path) / 8)
  table <- matrix(values[-1], nrow = values[1])
  X <- table[, -1, drop = FALSE]
  began <- Sys.time()
  fit <- try(suppressWarnings(estimate(X, table[, 1])), silent = TRUE)
  seconds <- as.double(Sys.time() - began, units = "secs")
  coefficients <- rep(NaN, ncol(table))
  if (!inherits(fit, "try-error")) coefficients <- replace(coef(fit), is.na(coef(fit)), 0)
  writeLines(paste(sprintf("%.17g", c(seconds, coefficients)), collapse = " "))
}
