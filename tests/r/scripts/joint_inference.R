# Tests, margins and intervals for the models of extended.R. Other models go on to the functions defined before.
answer_also <- function(name, classes, answer) {
  otherwise <- analyses[[name]]
  analyses[[name]] <<- function(fit, options, model) {
    applies <- inherits(fit, classes) && (!inherits(fit, c("glmmTMB", "lme")) || is_extended(model))
    (if (applies) answer else otherwise)(fit, options, model)
  }
}
is_extended <- function(model) {
  models$several_predictors$applies(model) || models$structured$applies(model) || models$pql$applies(model)
}
of_levels <- c("clm", "clmm", "multinom")
tmb_component <- function(options) switch(options$component %||% "mean",
  mean = "cond", zero_inflation = "zi", dispersion = "disp", overall = "response"
)

# Each term against the model that lacks it and all that contain it.
ratio_tests <- function(fit, options, model) {
  field <- switch(options$component %||% "mean", mean = "formula", paste0(options$component, "_formula"))
  whole <- as.formula(model[[field]])
  labels <- labels(terms(reformulas::nobars(whole)))
  parts <- strsplit(labels, ":")
  without <- function(dropped) {
    model[[field]] <- deparse1(update(whole, paste(c(if (length(whole) == 3) ".", "~ .", sprintf("- %s", dropped)), collapse = " ")))
    if (models$structured$applies(model)) model$method <- "ml"
    logLik(Find(function(kind) kind$applies(model), models, right = TRUE)$fit(model, model$frame))
  }
  do.call(rbind, Map(function(term, own) {
    holders <- labels[vapply(parts, function(other) all(own %in% other), NA)]
    large <- without(setdiff(holders, term))
    small <- without(holders)
    records(term, df = attr(large, "df") - attr(small, "df"), statistic = 2 * c(large - small))
  }, labels, parts, USE.NAMES = FALSE))
}

answer_also("anova", c("glmmTMB", "gls", "lme", of_levels), function(fit, options, model) {
  type <- options$type %||% 2
  if (identical(options$test, "likelihood_ratio") || (inherits(fit, "clm") && is.null(options$test)))
    return(list(rows = ratio_tests(fit, options, model)))
  if (type == 3) fit <- sum_coded(model)
  if (inherits(fit, c("gls", "lme"))) {
    class(fit) <- setdiff(class(fit), "glmmPQL")
    table <- anova(fit, type = if (type == 1) "sequential" else "marginal")[-1, ]
    den_df <- if (identical(model$df_method, "between_within")) table$denDF %||% (fit$dims$N - fit$dims$p)
    rows <- records(without_nulls(list(term = rownames(table), df = table$numDF, den_df = den_df, statistic = table$`F-value`)))
    return(list(rows = rows, residual = NA))
  }
  if (inherits(fit, "multinom") && identical(options$test, "wald")) {
    term <- rep(attr(model.matrix(terms(fit), model$frame), "assign"), nrow(coef(fit)))
    wald <- function(k, b = c(t(coef(fit)))[term == k]) c(b %*% solve(vcov(fit)[term == k, term == k], b))
    return(list(rows = records(df = tabulate(term), statistic = vapply(seq_len(max(term)), wald, 0))))
  }
  table <- if (inherits(fit, "glmmTMB")) car::Anova(fit, type = type, component = tmb_component(options)) else car::Anova(fit, type = type)
  table <- as.data.frame(table)[rownames(table) != "(Intercept)", ]
  list(rows = records(term = rownames(table), df = table$Df, statistic = table$Chisq %||% table$`LR Chisq`, p_value = table[[3]]))
})

# All the reported coefficients, under Tildefit's names.
joint_estimates <- function(fit, model) {
  if (inherits(fit, "multinom")) return(list(b = setNames(c(t(coef(fit))), rownames(vcov(fit))), v = vcov(fit)))
  if (!inherits(fit, "glmmTMB")) return(list(b = coef(fit), v = vcov(fit)[names(coef(fit)), names(coef(fit))]))
  parts <- glmmTMB::fixef(fit)[c("cond", "zi", if (!is.null(model$dispersion_formula)) "disp")]
  prefixes <- rep(c(cond = "", zi = "zero_inflation~", disp = "dispersion~")[names(parts)], lengths(parts))
  b <- setNames(unlist(parts), paste0(prefixes, unlist(lapply(parts, names))))
  list(b = b, v = solve(numDeriv::jacobian(fit$obj$gr, fit$fit$par))[seq_along(b), seq_along(b)])
}

answer_also("covariance", c("glmmTMB", "gls", of_levels), function(fit, options, model) {
  found <- joint_estimates(fit, model)
  list(terms = I(names(found$b)), values = unname(found$v))
})

# Each constraint sets one coefficient equal to another.
answer_also("hypothesis", c("glmmTMB", "gls", of_levels), function(fit, options, model) {
  found <- joint_estimates(fit, model)
  sides <- strsplit(unlist(options$constraints), " = ")
  rows <- t(vapply(sides, function(pair) (names(found$b) == pair[1]) - (names(found$b) == pair[2]), found$b))
  gaps <- rows %*% found$b
  list(distribution = "chi_square", df = nrow(rows), statistic = c(t(gaps) %*% solve(rows %*% found$v %*% t(rows), gaps)))
})

answer_also("means", c("glmmTMB", "gls", "lme", of_levels), function(fit, options, model) {
  by_level <- inherits(fit, "multinom") || (inherits(fit, of_levels) && identical(options$component, "overall"))
  is_link <- identical(options$scale, "link")
  grid <- do.call(emmeans::emmeans, without_nulls(list(
    fit, unlist(options$by), by = if (by_level) all.vars(as.formula(model$formula))[1], data = model$frame,
    mode = if (by_level) (if (is_link) "latent" else "prob") else if (inherits(fit, "gls")) "df.error",
    component = if (inherits(fit, "glmmTMB")) tmb_component(options), df = if (!inherits(fit, c("gls", "lme"))) Inf
  )))
  numbers <- function(table, at = match("SE", names(table))) {
    records(estimate = table[[at - 1]], std_error = table$SE, conf_low = table[[at + 2]], conf_high = table[[at + 3]])
  }
  differences <- if (isTRUE(options$pairs)) summary(pairs(grid), infer = TRUE, type = "link")
  without_nulls(list(
    rows = numbers(summary(grid, type = options$scale %||% "response")),
    pairs = if (length(differences)) cbind(numbers(differences), p_value = differences$p.value)
  ))
})

# The delta method on glmmTMB's own overall mean, in all its parameters. A factor has two levels.
answer_also("slopes", "glmmTMB", function(fit, options, model) {
  stopifnot(!is_mixed(model))
  average <- function(name, values) {
    new <- replace(model$frame, name, list(values))
    function(parameters) mean(predict(fit, new, newparams = parameters, type = "response"))
  }
  rows <- lapply(unlist(options$variables), function(name) {
    x <- model$frame[[name]]
    ends <- if (is.factor(x)) lapply(levels(x), function(level) replace(x, TRUE, level)) else list(x - 1e-4, x + 1e-4)
    slope <- function(p) (average(name, ends[[2]])(p) - average(name, ends[[1]])(p)) / if (is.factor(x)) 1 else 2e-4
    gradient <- numDeriv::grad(slope, fit$fit$par, "simple", method.args = list(eps = 1e-5))
    records(variable = name, estimate = slope(fit$fit$par), std_error = sqrt(c(gradient %*% vcov(fit, full = TRUE) %*% gradient)))
  })
  list(rows = do.call(rbind, rows))
})

answer_also("slopes", of_levels, function(fit, options, model) {
  found <- as.data.frame(marginaleffects::avg_slopes(fit, model$frame, unlist(options$variables), numderiv = "richardson"))
  found <- found[order(match(found$term, unlist(options$variables)), found$contrast), ]
  list(rows = records(variable = found$term, outcome = as.character(found$group), estimate = found$estimate, std_error = found$std.error))
})

answer_also("effects", of_levels, function(fit, options, model) {
  steps <- lapply(Filter(is.numeric, model$frame), function(x) seq(min(x), max(x), length.out = options$points))
  if (inherits(fit, "clm")) fit <- do.call(MASS::polr, list(formula(fit), fit$model, Hess = TRUE, control = list(reltol = 1e-15)))
  rows <- lapply(effects::allEffects(fit, xlevels = steps), function(effect) lapply(seq_along(effect$y.levels), function(k) {
    numbers <- list(estimate = effect$prob[, k], conf_low = effect$lower.prob[, k], conf_high = effect$upper.prob[, k])
    c(list(term = paste(names(effect$x), collapse = ":"), outcome = effect$y.levels[k]), per_row(numbers))
  }))
  list(rows = unname(do.call(c, rows)))
})

answer_also("intervals", c("glmmTMB", "clm", "gls", "lme"), function(fit, options, model) {
  if (inherits(fit, "clm")) return(list(coefficients = ordinal_profiles(fit, model)))
  if (inherits(fit, "glmmTMB")) {
    roots <- function(places) t(vapply(places, function(i) TMB::tmbroot(fit$obj, i, target = qchisq(0.95, 1) / 2), c(0, 0)))
    return(without_nulls(list(
      coefficients = limits(roots(seq_along(joint_estimates(fit, model)$b))),
      variance_components = if (is_mixed(model)) limits(exp(roots(which(names(fit$fit$par) == "theta"))))
    )))
  }
  found <- nlme::intervals(fit, which = "var-cov")
  ends <- function(table) records(estimate = table[, 2], limits(table[, -2, drop = FALSE]))
  structure <- rbind(found$varStruct, found$corStruct)
  without_nulls(list(
    method = "wald", variance_components = if (is_mixed(model)) ends(found$reStruct[[1]]),
    residual_structure = if (length(structure)) ends(structure), sigma = as.list(ends(rbind(found$sigma)))
  ))
})

# The ordinal package profiles no thresholds, so the likelihood is written out here.
ordinal_profiles <- function(fit, model) {
  x <- model.matrix(fit)$X[, -1, drop = FALSE]
  y <- as.integer(fit$y)
  deviance_at <- function(p) {
    cuts <- c(-Inf, head(p, length(fit$alpha)), Inf)
    linear <- x %*% tail(p, ncol(x))
    -2 * sum(log(pmax(plogis(cuts[y + 1] - linear) - plogis(cuts[y] - linear), 1e-300)))
  }
  rise <- function(value, j) {
    start <- coef(fit) + vcov(fit)[, j] * (value - coef(fit)[j]) / vcov(fit)[j, j]
    nlminb(start[-j], function(rest) deviance_at(append(rest, value, j - 1)))$objective + 2 * fit$logLik - qchisq(0.95, 1)
  }
  limit <- function(far, j) uniroot(rise, coef(fit)[j] + c(0, far * sqrt(vcov(fit)[j, j])), j = j, tol = 1e-9)$root
  limits(t(vapply(seq_along(coef(fit)), function(j) vapply(c(-3, 3), limit, 0, j), c(0, 0))), term = names(coef(fit)))
}
