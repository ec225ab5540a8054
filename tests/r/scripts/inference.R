# Tests of terms and constraints, means, slopes and effects.
is_robust <- function(model) !is.null(model$standard_errors)
is_kenward_roger <- function(model) identical(model$df_method, "kenward_roger")

sum_coded <- function(model) {
  old <- options(contrasts = c("contr.sum", "contr.poly"))
  on.exit(options(old))
  model$contrasts <- NULL
  Find(function(kind) kind$applies(model), models, right = TRUE)$fit(model, model$frame)
}

anova_table <- function(fit, type, wald, model) {
  if (inherits(fit, "lmerMod"))
    return(anova(fit, type = type, ddf = if (is_kenward_roger(model)) "Kenward-Roger" else "Satterthwaite"))
  if (inherits(fit, "lme")) return(anova(fit))
  if (inherits(fit, "glmmTMB")) return(car::Anova(fit, type = type))
  if (is_robust(model)) return(car::Anova(fit, type = type, vcov. = covariance_of(fit, model)))
  if (!inherits(fit, "glm")) return(if (type == 1) anova(fit) else car::Anova(fit, type = type))
  if (type == 1) return(anova(fit, test = if (startsWith(model$family, "quasi")) "F" else "Chisq"))
  car::Anova(fit, type = type, test.statistic = if (wald) "Wald" else if (is.finite(test_df(fit, model))) "F" else "LR")
}

analyses$anova <- function(fit, options, model) {
  type <- options$type %||% 2
  if (type == 3 && !identical(options$coding, "model")) fit <- sum_coded(model)
  table <- as.data.frame(anova_table(fit, type, identical(options$test, "wald"), model))
  column <- function(...) if (length(found <- intersect(c(...), names(table)))) table[[found[1]]]
  rows <- records(without_nulls(list(
    term = rownames(table), df = column("NumDF", "numDF", "Df"), den_df = column("DenDF", "denDF"),
    sum_sq = if (class(fit)[1] == "lm") column("Sum Sq"),
    statistic = column("F value", "F values", "F-value", "F", "LR Chisq", "Chisq", "Deviance"),
    p_value = column("Pr(>F)", "Pr(>Chisq)", "Pr(>Chi)")
  )))
  if (inherits(fit, "lme")) rows$p_value <- pf(rows$statistic, rows$df, rows$den_df, lower.tail = FALSE) # nlme's rounds to 0
  intercept <- if ("(Intercept)" %in% rows$term) as.list(rows[1, ])
  without_nulls(list(rows = records(rows[!rows$term %in% c("(Intercept)", "Residuals", "NULL"), ]), intercept = intercept))
}

analyses$hypothesis <- function(fit, options, model) {
  covariance <- if (is_robust(model)) covariance_of(fit, model)
  test <- car::linearHypothesis(fit, unlist(options$constraints), vcov. = covariance)[2, ]
  list(statistic = test$F %||% test$Chisq, df = test$Df, p_value = test[[length(test)]])
}

analyses$means <- function(fit, options, model) {
  grid <- do.call(emmeans::emmeans, without_nulls(list(
    fit, unlist(options$by), by = unlist(options$within), at = lapply(options$at, unlist), offset = options$offset,
    data = model$frame, lmer.df = if (is_kenward_roger(model)) "kenward-roger" else "satterthwaite"
  )))
  numbers <- function(table) {
    at <- match("SE", names(table))
    records(estimate = table[[at - 1]], std_error = table$SE, conf_low = table[[at + 2]], conf_high = table[[at + 3]])
  }
  rows <- numbers(summary(grid, type = options$scale %||% "response"))
  if (!isTRUE(options$pairs)) return(list(rows = rows))
  differences <- summary(pairs(grid, adjust = options$adjust %||% "tukey"), infer = TRUE, type = "link")
  list(rows = rows, pairs = cbind(numbers(differences), p_value = differences$p.value))
}

analyses$slopes <- function(fit, options, model) {
  found <- marginaleffects::avg_slopes(fit, model$frame, unlist(options$variables), numderiv = "richardson")
  found <- found[order(match(found$term, unlist(options$variables))), ]
  list(rows = records(variable = found$term, estimate = found$estimate, std_error = found$std.error))
}

analyses$effects <- function(fit, options, model) {
  numbers <- Filter(is.numeric, model$frame)
  steps <- lapply(numbers, function(x) seq(min(x, na.rm = TRUE), max(x, na.rm = TRUE), length.out = options$points))
  rows <- lapply(effects::allEffects(fit, xlevels = steps), function(effect) {
    table <- as.data.frame(effect)
    values <- per_row(list(estimate = table$fit, conf_low = table$lower, conf_high = table$upper))
    grid <- Map(function(x, fitted) if (is.logical(fitted)) as.logical(x) else x, effect$x, model$frame[names(effect$x)])
    c(list(term = paste(names(grid), collapse = ":"), grid = per_row(grid)), values)
  })
  list(rows = unname(rows))
}
