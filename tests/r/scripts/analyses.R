# Each analysis: a function of the fit, its options and the model, that gives the result's fields.
analyses <- list()

analyses$matrix <- function(fit, options, model) {
  values <- model.matrix(fit)
  list(columns = I(colnames(values)), values = unname(values))
}

analyses$covariance <- function(fit, options, model) {
  known <- !is.na(coef(fit))
  values <- matrix(NA_real_, length(known), length(known))
  values[known, known] <- covariance_of(fit, model)
  list(terms = I(names(known)), values = values)
}

analyses$predictions <- function(fit, options, model) {
  new <- if (is.null(options$data)) model$frame else as_frame(options$data)
  found <- predict(fit, new, se.fit = TRUE)
  critical <- qt((1 + model$confidence_level) / 2, test_df(fit, model))
  link <- if (identical(options$scale, "link")) gaussian() else family(fit)
  if (isTRUE(options$back_transform)) link <- inverse_of(formula(fit)[[2]], model$frame)
  limits <- function(errors, names) {
    ends <- lapply(c(-1, 1), function(side) link$linkinv(found$fit + side * critical * errors))
    setNames(list(do.call(pmin, ends), do.call(pmax, ends)), names)
  }
  per_row(c(
    list(estimate = link$linkinv(found$fit), std_error = found$se.fit * abs(link$mu.eta(found$fit))),
    limits(found$se.fit, c("conf_low", "conf_high")),
    if (identical(options$interval, "prediction")) limits(sqrt(found$se.fit^2 + sigma(fit)^2), c("pred_low", "pred_high"))
  ))
}

# A transformed response as a link, inverted by search.
inverse_of <- function(response, frame) {
  name <- all.vars(response)
  forward <- function(y) eval(response, setNames(list(y), name))
  search <- function(value) uniroot(function(y) forward(y) - value, range(frame[[name]]), tol = 1e-14)$root
  linkinv <- function(values) vapply(values, search, 0)
  list(linkinv = linkinv, mu.eta = function(values) 1 / numDeriv::grad(forward, linkinv(values)))
}
