# Models with several linear predictors or a residual structure. Optimisers run far past their default tolerances.
has_sides <- function(model) !is.null(model$zero_inflation_formula) || !is.null(model$dispersion_formula)
has_structure <- function(model) !is.null(model$correlation) || !is.null(model$variance)

component_table <- function(component, estimate, std_error, model, ...) {
  if (length(estimate)) records(component, ..., coefficient_table(estimate, std_error, Inf, model))
}

# BIC counts the rows, under REML too.
criteria_of <- function(fit, rows) {
  list(log_likelihood = as.numeric(logLik(fit)), aic = AIC(fit), bic = AIC(fit, k = log(rows)))
}

# glmmTMB ---------------------------------------------------------------------------------------

tmb_family <- function(model) {
  name <- switch(model$family,
    negative_binomial = "nbinom2", truncated_negative_binomial = "truncated_nbinom2",
    truncated_poisson = "truncated_poisson", beta = "beta_family", beta_binomial = "betabinomial", gamma = "ziGamma"
  )
  if (is.null(name)) return(family_of(model))
  do.call(getExportedValue("glmmTMB", name), without_nulls(list(link = model$link)))
}

models$several_predictors <- list(
  applies = function(model) has_sides(model) || grepl("^(truncated|beta)", model$family),
  fit = function(model, frame) {
    control <- glmmTMB::glmmTMBControl(list(rel.tol = 1e-12, sing.tol = 1e-20, iter.max = 2000, eval.max = 2000))
    fit_with(glmmTMB::glmmTMB, model, frame,
      family = tmb_family(model), control = control,
      ziformula = as.formula(model$zero_inflation_formula %||% "~ 0", globalenv()),
      dispformula = as.formula(model$dispersion_formula %||% "~ 1", globalenv())
    )
  },
  summary = function(fit, model) {
    # glmmTMB's own Hessian is a coarser difference.
    errors <- split(sqrt(diag(solve(numDeriv::jacobian(fit$obj$gr, fit$fit$par)))), names(fit$fit$par))
    part <- function(component, name, parameter) {
      estimate <- glmmTMB::fixef(fit)[[name]]
      component_table(component, estimate, replace(estimate, !is.na(estimate), errors[[parameter]]), model)
    }
    is_constant <- is.null(model$dispersion_formula)
    coefficients <- rbind(
      part("mean", "cond", "beta"), part("zero_inflation", "zi", "betazi"),
      if (!is_constant) part("dispersion", "disp", "betadisp")
    )
    shape <- if (is_constant) switch(sub("truncated_", "", model$family),
      negative_binomial = list(theta = sigma(fit)), gamma = list(dispersion = sigma(fit)^2),
      beta = , beta_binomial = list(precision = sigma(fit))
    )
    blocks <- glmmTMB::VarCorr(fit)$cond
    c(
      list(coefficients = coefficients, statistics = c(likelihood_of(fit), shape)),
      if (length(blocks)) variance_tables(in_formula_order(blocks, model))
    )
  }
)

# ordinal and nnet ------------------------------------------------------------------------------

with_factor_response <- function(model, frame) {
  response <- all.vars(as.formula(model$formula))[1]
  replace(frame, response, list(factor(frame[[response]])))
}

models$ordinal <- list(
  applies = function(model) model$family == "ordinal",
  fit = function(model, frame) {
    frame <- with_factor_response(model, frame)
    if (!is_mixed(model)) return(fit_with(ordinal::clm, model, frame, link = model$link, gradTol = 1e-10))
    control <- ordinal::clmm.control(gradTol = 1e-9, rel.tol = 1e-12, sing.tol = 1e-20, iter.max = 2000, eval.max = 2000)
    fit_with(ordinal::clmm, model, frame, link = model$link, nAGQ = model$quadrature_points, control = control)
  },
  summary = function(fit, model) {
    errors <- sqrt(diag(vcov(fit)))
    part <- function(component, estimate) component_table(component, estimate, errors[names(estimate)], model)
    c(
      list(coefficients = rbind(part("threshold", fit$alpha), part("mean", fit$beta))),
      list(statistics = criteria_of(fit, nobs(fit))),
      if (is_mixed(model)) variance_tables(in_formula_order(ordinal::VarCorr(fit), model))
    )
  }
)

models$multinomial <- list(
  applies = function(model) model$family == "multinomial",
  fit = function(model, frame) {
    frame <- with_factor_response(model, frame)
    fit_with(nnet::multinom, model, frame, reltol = 1e-15, maxit = 5000, trace = FALSE, Hess = TRUE)
  },
  summary = function(fit, model) {
    estimates <- rbind(coef(fit))
    errors <- matrix(sqrt(diag(vcov(fit))), nrow(estimates), byrow = TRUE)
    part <- function(k) {
      component_table("mean", setNames(estimates[k, ], fit$vcoefnames), errors[k, ], model, outcome = fit$lev[k + 1])
    }
    list(
      coefficients = do.call(rbind, lapply(seq_len(nrow(estimates)), part)),
      statistics = criteria_of(fit, sum(fit$weights))
    )
  }
)

# nlme and glmmPQL ------------------------------------------------------------------------------

nlme_correlation <- function(correlation) {
  if (is.null(correlation)) return(NULL)
  position <- if (length(correlation$position)) paste(correlation$position, collapse = " + ") else "1"
  structure <- switch(correlation$kind,
    compound_symmetry = nlme::corCompSymm, ar1 = nlme::corAR1, car1 = nlme::corCAR1,
    exponential = nlme::corExp, gaussian = nlme::corGaus
  )
  structure(form = as.formula(paste("~", paste(c(position, correlation$group), collapse = " | "))))
}

nlme_variance <- function(model) {
  form <- function(...) as.formula(paste("~", ...))
  by <- model$variance$by
  estimated <- if (!is.null(by)) switch(model$variance$kind,
    by_level = nlme::varIdent(form = form("1 |", by)),
    power = nlme::varPower(form = form(by)),
    exponential = nlme::varExp(form = form(by))
  )
  known <- if (!is.null(model$weights)) nlme::varFixed(form("I(1 / (", model$weights, "))"))
  if (is.null(known) || is.null(estimated)) estimated %||% known else nlme::varComb(estimated, known)
}

nlme_random <- function(formula) {
  bars <- rev(reformulas::findbars(formula))
  effects <- lapply(bars, function(bar) as.formula(call("~", bar[[2]])))
  setNames(effects, vapply(bars, function(bar) all.vars(bar[[3]])[1], ""))
}

# nlme's ratios are to the level that it meets first, and Tildefit's to the first level.
level_deviations <- function(spread, model) {
  ratios <- coef(spread, unconstrained = FALSE, allCoef = TRUE)
  ratios[intersect(levels(factor(model$frame[[model$variance$by]])), names(ratios))]
}

structured_summary <- function(fit, model) {
  tests <- summary(fit)$tTable
  parts <- fit$modelStruct
  spread <- if (inherits(parts$varStruct, "varComb")) parts$varStruct[[1]] else parts$varStruct
  levels <- if (identical(model$variance$kind, "by_level")) level_deviations(spread, model)
  structure <- without_nulls(list(
    correlation = if (!is.null(model$correlation)) unname(coef(parts$corStruct, unconstrained = FALSE)),
    variance = if (length(levels)) as.list(levels / levels[1]) else if (!is.null(model$variance)) unname(coef(spread))
  ))
  df <- if (is_mixed(model)) tests[, "DF"] else fit$dims$N - fit$dims$p
  coefficients <- coefficient_table(setNames(tests[, 1], rownames(tests)), tests[, 2], df, model)
  if (!identical(model$df_method, "between_within")) coefficients[c("df", "p_value", "conf_high")] <- NULL
  statistics <- list(sigma = fit$sigma * (levels[[1]] %||% 1))
  if (!inherits(fit, "glmmPQL")) statistics <- c(statistics, criteria_of(fit, fit$dims$N))
  blocks <- if (length(parts$reStruct) == 1) lapply(as.matrix(parts$reStruct), `*`, fit$sigma^2)
  c(
    list(coefficients = coefficients, statistics = statistics),
    if (length(structure)) list(residual_structure = structure),
    if (length(blocks)) variance_tables(blocks)
  )
}

models$structured <- list(
  applies = has_structure,
  fit = function(model, frame) {
    formula <- as.formula(model$formula, globalenv())
    arguments <- without_nulls(list(
      reformulas::nobars(formula), data = frame, correlation = nlme_correlation(model$correlation),
      weights = nlme_variance(model), method = toupper(model$method %||% "reml"), na.action = na.omit
    ))
    if (!is_mixed(model)) return(do.call(nlme::gls, arguments))
    control <- nlme::lmeControl(200, 500, msMaxEval = 2000)
    do.call(nlme::lme, c(arguments, list(random = nlme_random(formula), control = control)))
  },
  summary = structured_summary
)

models$pql <- list(
  applies = function(model) identical(model$method, "pql"),
  fit = function(model, frame) {
    formula <- as.formula(model$formula, globalenv())
    fixed <- modifyList(model, list(formula = deparse1(reformulas::nobars(formula))))
    fit_with(MASS::glmmPQL, fixed, frame,
      random = nlme_random(formula), family = family_of(model), correlation = nlme_correlation(model$correlation),
      niter = 50, verbose = FALSE
    )
  },
  summary = structured_summary
)
