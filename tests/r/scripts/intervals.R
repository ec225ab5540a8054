# Profile and Wald intervals. R's own profiles are interpolated, so a GLM's limits are found here as roots.
limits <- function(table, ...) records(..., conf_low = table[, 1], conf_high = table[, 2])

glm_profile <- function(fit, level) {
  x <- model.matrix(fit)[, !is.na(coef(fit)), drop = FALSE]
  rise <- function(value, name) {
    held <- (fit$offset %||% 0) + value * x[, name]
    rest <- glm.fit(x[, colnames(x) != name, drop = FALSE], fit$y, fit$prior.weights, etastart = fit$linear.predictors,
                    offset = held, family = family(fit), control = list(1e-13, 200))
    (rest$deviance - deviance(fit)) / summary(fit)$dispersion - qchisq(level, 1)
  }
  t(vapply(names(coef(fit)), function(name) if (!name %in% colnames(x)) c(NA_real_, NA) else vapply(c(-4, 4), function(far) {
    uniroot(rise, coef(fit)[name] + c(0, far * sqrt(vcov(fit)[name, name])), name = name, tol = 1e-12)$root
  }, 0), c(0, 0)))
}

analyses$intervals <- function(fit, options, model) {
  level <- model$confidence_level
  if (inherits(fit, "lme")) {
    found <- nlme::intervals(fit, level)
    random <- as.matrix(found$reStruct[[1]])[, c(1, 3), drop = FALSE]
    is_sd <- startsWith(rownames(random), "sd")
    return(list(
      variance_components = limits(random[is_sd, , drop = FALSE]), random_correlations = limits(random[!is_sd, , drop = FALSE]),
      sigma = list(conf_low = found$sigma[[1]], conf_high = found$sigma[[3]])
    ))
  }
  if (!is_mixed(model)) return(list(coefficients = limits(if (inherits(fit, "glm")) glm_profile(fit, level) else confint(fit, level = level))))
  if (inherits(fit, "glmmTMB")) {
    root <- function(i) TMB::tmbroot(fit$obj, i, target = qchisq(level, 1) / 2)
    found <- t(vapply(seq_along(fit$fit$par), root, c(0, 0)))
    part <- function(name) found[names(fit$fit$par) == name, , drop = FALSE]
    return(list(coefficients = limits(part("beta")), variance_components = limits(exp(part("theta")))))
  }
  fit <- fit_with(lme4::lmer, model, model$frame) # a profile under the summary's tolerances takes minutes
  found <- confint(fit, level = level, signames = FALSE, quiet = TRUE)
  part <- function(start) limits(found[startsWith(rownames(found), start), , drop = FALSE])
  without_nulls(list(
    coefficients = limits(found[names(lme4::fixef(fit)), , drop = FALSE]), variance_components = part("sd_"),
    random_correlations = part("cor_"), sigma = as.list(part("sigma"))
  ))
}
