# Reads one request a line, and prints R's answer to each in the shape of Tildefit's reply.
library(splines)

# A data frame becomes an array of objects. I() keeps a vector of one value an array.
records <- function(...) data.frame(..., row.names = NULL, check.names = FALSE)
per_row <- function(columns) lapply(columns, function(values) I(as.vector(values)))
without_nulls <- function(fields) Filter(Negate(is.null), fields)

# These three come first, since the others add to what they define.
first <- c("models.R", "analyses.R", "mixed.R")
for (script in c(first, setdiff(dir(pattern = "[.]R$"), c(first, "main.R")))) source(script)

as_column <- function(cells) {
  values <- unlist(lapply(cells, `%||%`, NA))
  if (!is.character(values)) return(values)
  if (all(grepl("^\\d{4}-\\d\\d-\\d\\d$", na.omit(values)))) return(as.Date(values))
  values
}

as_frame <- function(data) {
  frame <- records(lapply(data$columns, as_column))
  declare <- function(names) for (name in names) frame[[name]] <<- factor(frame[[name]], unlist(data$factors[[name]]))
  declare(setdiff(names(data$factors), names(data$derive)))
  for (name in names(data$derive)) frame[[name]] <- eval(str2lang(data$derive[[name]]), frame)
  declare(intersect(names(data$factors), names(data$derive)))
  for (name in names(Filter(is.character, frame))) {
    levels <- unique(frame[[name]])
    frame[[name]] <- factor(frame[[name]], levels[order(tolower(levels))])
  }
  frame
}

# The rows that a model sees. A frequency weight is that many copies of its row.
rows_for <- function(model, frame) {
  if (!is.null(model$subset)) frame <- droplevels(frame[which(eval(str2lang(model$subset), frame)), , drop = FALSE])
  if (identical(model$weights_kind, "frequency"))
    frame <- frame[rep(seq_len(nrow(frame)), eval(str2lang(model$weights), frame)), , drop = FALSE]
  frame
}

answer <- function(request) {
  model <- modifyList(list(family = "gaussian", confidence_level = 0.95), request$model)
  frame <- rows_for(model, as_frame(request$data))
  if (identical(model$weights_kind, "frequency")) model[c("weights", "weights_kind")] <- NULL
  kind <- Find(function(kind) kind$applies(model), models, right = TRUE)
  fit <- kind$fit(model, frame)
  model$frame <- frame
  asked <- request$analyses
  c(kind$summary(fit, model), Map(function(name, options) analyses[[name]](fit, options, model), names(asked), asked))
}

for (line in readLines("stdin")) {
  reply <- tryCatch(
    suppressWarnings(answer(jsonlite::parse_json(line))),
    error = function(error) list(error = conditionMessage(error))
  )
  writeLines(jsonlite::toJSON(reply, auto_unbox = TRUE, digits = NA, na = "null"))
}
