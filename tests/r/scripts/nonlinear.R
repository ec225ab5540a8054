models$nonlinear <- list(
  applies = function(model) identical(model$kind, "nonlinear"),
  fit = function(model, frame) fit_with(nls, model, frame, start = model$start, control = nls.control(500, 1e-7)),
  summary = function(fit, model) list(
    coefficients = coefficient_table(coef(fit), sqrt(diag(vcov(fit))), df.residual(fit), model),
    statistics = c(likelihood_of(fit), sigma = sigma(fit), df_residual = df.residual(fit))
  )
)
