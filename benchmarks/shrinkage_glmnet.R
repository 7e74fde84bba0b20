# Time glmnet's path at one convergence threshold, and write its coefficients.
# Usage: Rscript shrinkage_glmnet.R FOLDER FAMILY THRESHOLD REPEATS TYPE
suppressPackageStartupMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) {
  path <- file.path(arguments[1], name)
  readBin(path, "double", file.size(path) / 8)
}
y <- read("y")
X <- matrix(read("X"), nrow = length(y))
alphas <- read("alphas")
glmnet.control(fdev = 0, devmax = 1) # Otherwise it may stop before the end of the path.
seconds <- Inf
for (repeat_number in seq_len(as.integer(arguments[4]))) {
  began <- sum(proc.time()[1:2])
  fit <- suppressWarnings(glmnet(X, y, # Later releases prefer `control` to `thresh`.
    family = arguments[2], lambda = alphas, standardize = FALSE,
    thresh = as.double(arguments[3]), maxit = 1e7, type.gaussian = arguments[5]
  ))
  seconds <- min(seconds, sum(proc.time()[1:2]) - began)
}
writeBin(c(seconds, as.vector(as.matrix(coef(fit)))), file.path(arguments[1], "result"))
