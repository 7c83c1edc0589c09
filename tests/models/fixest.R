# Record fixest's answers for test_absorbed.py. Run from the project's folder, with an R that has fixest.
library(fixest)
d <- read.csv("tests/conformance/data/firms.csv")
cases <- list(
  list(formula = "y ~ x + w | firm + year", cluster = "firm"),
  list(formula = "y ~ x + w | firm + year", cluster = "industry", weights = "wt"),
  list(formula = "y ~ x + w | firm + year", cluster = "firm + year"),
  list(formula = "y ~ x + w | firm", cluster = "year"),
  list(formula = "y ~ x + kind | industry^year", cluster = "firm"),
  list(formula = "y ~ x + w | firm + year + kind", cluster = "industry"),
  list(formula = "y ~ x + w | firm + year", vcov = "HC1"),
  list(formula = "y ~ [x ~ z1 + z2] + w | firm + year", cluster = "firm"),
  list(formula = "count ~ x + w | firm + year", family = "poisson", cluster = "firm"),
  list(formula = "count ~ x + w | firm + year", family = "poisson", cluster = "industry + year", weights = "wt"),
  list(formula = "count ~ x + w | firm + year", family = "poisson", vcov = "HC1")
)
for (i in seq_along(cases)) {
  case <- cases[[i]]
  spelt <- sub("\\[(.*)\\] \\+ (.*)", "\\2 | \\1", case$formula)  # fixest puts instruments last
  arguments <- list(as.formula(spelt), d, weights = if (!is.null(case$weights)) d[[case$weights]],
                    vcov = if (is.null(case$cluster)) "hetero" else as.formula(paste("~", case$cluster)),
                    fixef.rm = "infinite_coef", fixef.tol = 1e-11, notes = FALSE)
  fit <- if (is.null(case$family)) do.call(feols, arguments) else
    do.call(feglm, c(arguments, family = case$family, glm.tol = 1e-12, glm.iter = 100))
  table <- unname(coeftable(fit))
  cases[[i]] <- list(call = case, nobs = nobs(fit), estimate = table[, 1], std_error = table[, 2], p_value = table[, 4])
}
rows <- sapply(cases, jsonlite::toJSON, digits = NA, auto_unbox = TRUE)
writeLines(c(sprintf('{"fixest": "%s", "cases": [', packageVersion("fixest")), paste(rows, collapse = ",\n"), "]}"),
           "tests/models/fixest.json")
