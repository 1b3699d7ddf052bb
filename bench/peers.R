# Time one of R's samplers: Rscript peers.R <sampler> <data file> <draws> <file for the draws>.
# The data's first column is y. It prints the seconds that the sampler took.

arguments <- commandArgs(trailingOnly = TRUE)
data <- as.matrix(read.table(arguments[2]))
y <- data[, 1]
X <- data[, -1, drop = FALSE]
steps <- as.integer(arguments[3])
library(if (arguments[1] == "linear") "MCMCpack" else "bayesm", character.only = TRUE)
settings <- list(R = steps, nprint = 0)
if (arguments[1] == "logistic") choices <- createX(2, NULL, ncol(X), NULL, X, base = 1)

seconds <- system.time(capture.output(draws <- switch(arguments[1],
  mixture = rnmixGibbs(list(y = data), list(ncomp = 2), settings)$nmix$probdraw,
  logistic = rmnlIndepMetrop(list(y = y + 1, X = choices, p = 2), Mcmc = settings)$betadraw,
  linear = MCMCregress(y ~ X, burnin = 500, mcmc = steps)
)))[["elapsed"]]
write.table(unclass(draws), arguments[4], row.names = FALSE, col.names = FALSE)
cat(seconds)
