# Each kind of model: when it applies, how R fits it, and its summary.
# `model` is the request's. In a summary or an analysis, `model$frame` is the table that was fitted.
models <- list()

# Calls a fitting function with the model's formula, weights and contrasts.
fit_with <- function(fitter, model, frame, ...) {
  weights <- if (!is.null(model$weights)) eval(str2lang(model$weights), frame)
  contrasts <- if (length(model$contrasts)) lapply(model$contrasts, function(name) paste0("contr.", name))
  formula <- as.formula(model$formula, globalenv())
  do.call(fitter, without_nulls(list(formula, data = frame, weights = weights, contrasts = contrasts, ...)))
}

link_of <- function(model) if (identical(model$link, "inverse_squared")) "1/mu^2" else model$link

family_of <- function(model) {
  name <- switch(model$family, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", model$family)
  do.call(name, without_nulls(list(link = link_of(model))))
}

covariance_of <- function(fit, model) {
  errors <- model$standard_errors
  kind <- errors$kind %||% if (identical(model$weights_kind, "sampling")) "HC1" else "model"
  switch(kind,
    model = vcov(fit, complete = FALSE),
    cluster = sandwich::vcovCL(fit, cluster = model$frame[rownames(model.frame(fit)), errors$by]),
    sandwich::vcovHC(fit, type = kind)
  )
}

# Infinite for a z test.
test_df <- function(fit, model) {
  if (model$family %in% c("binomial", "poisson", "negative_binomial")) return(Inf)
  by <- model$standard_errors$by
  min(df.residual(fit), if (!is.null(by)) length(unique(model$frame[rownames(model.frame(fit)), by])) - 1)
}

coefficient_table <- function(estimate, std_error, df, model, status = ifelse(is.na(estimate), "aliased", "estimated")) {
  estimate[status != "estimated"] <- std_error[status != "estimated"] <- NA
  records(
    term = names(estimate), status, estimate, std_error, df = ifelse(is.na(estimate) | is.infinite(df), NA, df),
    p_value = 2 * pt(-abs(estimate / std_error), df),
    conf_high = estimate + qt((1 + model$confidence_level) / 2, df) * std_error
  )
}

likelihood_of <- function(fit) list(log_likelihood = as.numeric(logLik(fit)), aic = AIC(fit), bic = BIC(fit))

fixed_summary <- function(fit, model, statistics, separated = FALSE) {
  estimate <- coef(fit)
  std_error <- replace(estimate, !is.na(estimate), sqrt(diag(covariance_of(fit, model))))
  status <- ifelse(is.na(estimate), "aliased", ifelse(rep_len(separated, length(estimate)), "separated", "estimated"))
  has_likelihood <- !startsWith(model$family, "quasi") && !identical(model$weights_kind, "sampling")
  list(
    coefficients = coefficient_table(estimate, std_error, test_df(fit, model), model, status),
    statistics = without_nulls(c(statistics, df_residual = df.residual(fit), if (has_likelihood) likelihood_of(fit)))
  )
}

models$generalized <- list(
  applies = function(model) TRUE,
  fit = function(model, frame) {
    run <- function(...) fit_with(glm, model, frame, family = family_of(model), control = list(1e-11, 500), ...)
    fit <- run()
    # A smaller epsilon would stop glm from finding aliased columns, so restarts take it to the optimum.
    for (restart in 1:12) fit <- run(start = replace(coef(fit), is.na(coef(fit)), 0))
    fit
  },
  summary = function(fit, model) {
    statistics <- list(deviance = deviance(fit), null_deviance = fit$null.deviance, theta = fit$theta)
    fixed_summary(fit, model, c(statistics, dispersion = summary(fit)$dispersion), runs_away(fit))
  }
)

# glm follows a separated coefficient until its error is huge, and by then the others are at their limits.
runs_away <- function(fit) (sqrt(diag(vcov(fit, dispersion = 1))) > 1e4) %in% TRUE

models$linear <- list(
  applies = function(model) model$family == "gaussian" && (model$link %||% "identity") == "identity",
  fit = function(model, frame) fit_with(lm, model, frame),
  summary = function(fit, model) {
    measures <- summary(fit)
    plain <- is.null(model$standard_errors) && !identical(model$weights_kind, "sampling")
    fixed_summary(fit, model, list(
      sigma = measures$sigma, r_squared = measures$r.squared, adj_r_squared = measures$adj.r.squared,
      f_statistic = if (plain) measures$fstatistic[["value"]]
    ))
  }
)

models$negative_binomial <- list(
  applies = function(model) model$family == "negative_binomial",
  fit = function(model, frame) {
    fit_with(MASS::glm.nb, model, frame, link = as.name(model$link %||% "log"), control = glm.control(1e-13, 500))
  },
  summary = models$generalized$summary
)
