# Residuals and diagnostics.

# One entry for each row of the table: R's own vectors leave out rows that were dropped or have no weight.
aligned <- function(values, fit, model) {
  weightless <- rownames(model.frame(fit))[weights(fit) == 0]
  unname(values[setdiff(names(values), weightless)][rownames(model$frame)])
}

analyses$residuals <- function(fit, options, model) {
  columns <- list(fitted = fitted(fit), response = residuals(fit, "response"), pearson = residuals(fit, "pearson"))
  if (!inherits(fit, "glmmTMB")) columns <- c(columns, list(
    deviance = residuals(fit, "deviance"), studentized = rstudent(fit), leverage = hatvalues(fit),
    cooks_distance = cooks.distance(fit)
  ))
  if (inherits(fit, "lm")) columns$standardized <- rstandard(fit)
  if (inherits(fit, "glmmTMB")) columns <- lapply(columns[1:2], setNames, rownames(model.frame(fit)))
  per_row(lapply(columns, aligned, fit, model))
}

as_test <- function(test) list(statistic = unname(test$statistic), p_value = unname(test$p.value))

# Each gives one check's result. A case names those that it wants in `checks`.
checks <- list(
  shapiro_wilk = function(fit, options, frame) as_test(shapiro.test(residuals(fit, "pearson"))),
  breusch_pagan = function(fit, options, frame) as_test(lmtest::bptest(fit)),
  reset = function(fit, options, frame) as_test(lmtest::resettest(fit)),
  durbin_watson = function(fit, options, frame) {
    as_test(lmtest::dwtest(fit, order.by = if (!is.null(options$time)) frame[[options$time]], iterations = 200))
  },
  moran = function(fit, options, frame) {
    weights <- 1 / as.matrix(dist(frame[unlist(options$coordinates)]))
    if (!is.null(options$group)) weights <- weights * outer(frame[[options$group]], frame[[options$group]], "==")
    diag(weights) <- 0
    found <- ape::Moran.I(residuals(fit, "pearson"), weights)
    list(statistic = found$observed, expected = found$expected, p_value = found$p.value)
  },
  pearson_dispersion = function(fit, options, frame) {
    squares <- sum(residuals(fit, "pearson")^2)
    is_known <- grepl("^(poisson|binomial|Negative)", family(fit)$family)
    p_value <- if (is_known) pchisq(squares, df.residual(fit), lower.tail = FALSE) else NA
    list(statistic = squares / df.residual(fit), p_value = p_value)
  },
  collinearity = function(fit, options, frame) {
    found <- as.matrix(suppressMessages(car::vif(fit)))
    records(term = rownames(found), gvif = found[, 1])
  },
  influence = function(fit, options, frame) {
    top <- head(sort(cooks.distance(fit), decreasing = TRUE), 10)
    list(max_leverage = max(hatvalues(fit)), rows = records(row = as.integer(names(top)), cooks_distance = top))
  },
  discrimination = function(fit, options, frame) {
    hits <- rep(fitted(fit), round(fit$y * weights(fit)))
    misses <- rep(fitted(fit), round((1 - fit$y) * weights(fit)))
    list(auc = unname(wilcox.test(hits, misses, exact = FALSE)$statistic) / length(hits) / length(misses))
  },
  calibration = function(fit, options, frame) {
    found <- performance::performance_hosmer(fit)
    list(statistic = found$chisq, df = found$df, p_value = found$p.value, brier = mean((fit$y - fitted(fit))^2))
  }
)

analyses$diagnostics <- function(fit, options, model) {
  frame <- model$frame[rownames(model.frame(fit)), ]
  list(checks = lapply(checks[unlist(options$checks)], function(check) check(fit, options, frame)))
}
