# Predictions and residuals of the models in extended.R.

tmb_predictions <- function(fit, options, new) {
  type <- switch(options$component %||% "overall",
    overall = "response", conditional = "conditional", zero_inflation = "zprob", dispersion = "disp"
  )
  if (identical(options$scale, "link")) type <- "link"
  groups <- if (identical(options$random, "exclude")) NA
  found <- predict(fit, new, type = type, se.fit = TRUE, re.form = groups)
  per_row(list(estimate = found$fit, std_error = found$se.fit))
}

by_level <- function(values, levels) per_row(setNames(asplit(values, 2), levels))

level_predictions <- function(chances, levels, errors = NULL) without_nulls(list(
  class = I(levels[max.col(chances, "first")]), probabilities = by_level(chances, levels),
  probability_errors = if (!is.null(errors)) by_level(errors, levels)
))

multinomial_predictions <- function(fit, new) {
  chances_at <- function(values) {
    odds <- exp(cbind(0, model.matrix(delete.response(terms(fit)), new, xlev = fit$xlevels) %*% matrix(values, ncol = length(fit$lev) - 1)))
    c(odds / rowSums(odds))
  }
  slopes <- numDeriv::jacobian(chances_at, c(t(coef(fit))))
  errors <- matrix(sqrt(rowSums(slopes %*% vcov(fit) * slopes)), nrow(new))
  level_predictions(predict(fit, new, "probs"), fit$lev, errors)
}

# nlme gives no errors, so they are those of the fixed effects, and the limits add the variance function's.
gls_predictions <- function(fit, options, model, new) {
  design <- model.matrix(delete.response(terms(fit)), new, xlev = lapply(Filter(is.factor, model$frame), levels))
  estimate <- c(predict(fit, new))
  std_error <- sqrt(rowSums(design %*% vcov(fit) * design))
  by <- new[[model$variance$by]]
  spread <- fit$modelStruct$varStruct
  relative <- switch(model$variance$kind,
    power = abs(by)^coef(spread), exponential = exp(by * coef(spread, unconstrained = FALSE)),
    by_level = level_deviations(spread, model)[as.character(by)]
  )
  reach <- qt(0.975, fit$dims$N - fit$dims$p) * sqrt(std_error^2 + (fit$sigma * relative)^2)
  per_row(list(estimate = estimate, std_error = std_error, pred_low = estimate - reach, pred_high = estimate + reach))
}

plain_predictions <- analyses$predictions
analyses$predictions <- function(fit, options, model) {
  new <- if (is.null(options$data)) model$frame else as_frame(options$data)
  if (models$several_predictors$applies(model)) return(tmb_predictions(fit, options, new))
  if (inherits(fit, "multinom")) return(multinomial_predictions(fit, new))
  if (inherits(fit, "gls")) return(gls_predictions(fit, options, model, new))
  if (inherits(fit, "glmmPQL")) return(per_row(list(estimate = predict(fit, new, type = "response"))))
  if (!inherits(fit, "clm")) return(plain_predictions(fit, options, model))
  found <- predict(fit, new[setdiff(names(new), all.vars(formula(fit))[1])], se.fit = TRUE)
  level_predictions(found$fit, fit$y.levels, found$se.fit)
}

# glmmTMB's variance of a beta-binomial share is not the distribution's.
tmb_pearson <- function(fit, model) {
  if (model$family != "beta_binomial") return(residuals(fit, "pearson"))
  trials <- rowSums(model.response(model.frame(fit)))
  variance <- fitted(fit) * (1 - fitted(fit)) * (sigma(fit) + trials) / (trials * (sigma(fit) + 1))
  residuals(fit, "response") / sqrt(variance)
}

# nlme's normalized residuals use the lower Cholesky factor only for a series, so cases ask for no others.
plain_residuals <- analyses$residuals
analyses$residuals <- function(fit, options, model) {
  if (inherits(fit, c("clm", "clmm"))) return(per_row(list(fitted = fitted(fit))))
  if (inherits(fit, c("gls", "lme"))) return(per_row(c(
    list(pearson = residuals(fit, type = "pearson"), normalized = residuals(fit, type = "normalized")),
    if (!inherits(fit, "glmmPQL")) list(fitted = fitted(fit))
  )))
  if (!models$several_predictors$applies(model)) return(plain_residuals(fit, options, model))
  has_variance <- !grepl("^(truncated|gamma)", model$family)
  per_row(c(
    list(fitted = fitted(fit), response = residuals(fit, "response")),
    if (has_variance) list(pearson = tmb_pearson(fit, model))
  ))
}
