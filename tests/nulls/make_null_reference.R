# Writes null_reference.json: three random matrices, with vegan's statistics and glm's deviances.
# Run it in this folder: Rscript make_null_reference.R
suppressPackageStartupMessages(library(vegan))
set.seed(1)

describe <- function(sites, species) {
  y <- matrix(rbinom(sites * species, 1, plogis(outer(rnorm(sites), rnorm(species), "+") - 0.7)), sites)
  y[2, ] <- y[1, ]
  cells <- data.frame(y = c(y), site = factor(row(y)), species = factor(col(y)))
  gappy <- cells[seq_len(nrow(cells)) %% 11 != 0, ]
  least <- function(link, data) {
    suppressWarnings(glm(y ~ site + species, binomial(link), data, epsilon = 1e-13, maxit = 200))$deviance
  }
  list(
    rows = apply(y, 1, paste, collapse = ""),
    c_score = nestedchecker(y)$C.score,
    checkerboards = sum(designdist(t(y), "(J == 0) * (A > 0) * (B > 0)", "binary")),
    combinations = sum(!duplicated(y)),
    variance_ratio = var(rowSums(y)) / sum(apply(y, 2, var)),
    nodf = nestednodf(y)$statistic[["NODF"]],
    logit = least("logit", cells), cloglog = least("cloglog", cells),
    logit_without_every_11th_cell = least("logit", gappy)
  )
}

cases <- list(describe(12, 9), describe(70, 15), describe(14, 66))
jsonlite::write_json(cases, "null_reference.json", auto_unbox = TRUE, digits = 12, pretty = TRUE)
