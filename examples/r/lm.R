# R's linear models. Usage: Rscript lm.R [classical|HC0|HC1|HC2|HC3|cluster]
# Without an argument it calls lm.fit or lm.wfit. With a covariance type it calls lm, and returns
# every statistic. The robust types need the package sandwich.

covariance_type <- commandArgs(trailingOnly = TRUE)

decode_numbers <- function(tokens) {
  codes <- as.integer(charToRaw(paste(tokens, collapse = "")))
  digits <- matrix(match(codes, utf8ToInt("0123456789abcdef")) - 1L, nrow = 2)
  readBin(as.raw(16L * digits[1, ] + digits[2, ]), "double", length(tokens), endian = "big")
}

encode_numbers <- function(values) {
  bytes <- as.character(writeBin(as.double(values), raw(), endian = "big"))
  do.call(paste0, split(bytes, 1:8))
}

# Version 1 has the sizes, and then the entries of A and b.
read_version_1 <- function(tokens) {
  m <- as.integer(tokens[1])
  n <- as.integer(tokens[2])
  values <- decode_numbers(tokens[-(1:3)])
  list(A = matrix(values[seq_len(m * n)], m, n, byrow = TRUE), b = values[m * n + seq_len(m)])
}

# Version 2 has the shape of x, and then each array's name, type, shape and entries.
read_version_2 <- function(tokens) {
  arrays <- list()
  index <- 2
  while (index <= length(tokens)) {
    shape <- tokens[index + 2]
    shape <- if (shape == "scalar") 1 else as.integer(strsplit(shape, "x")[[1]])
    entries <- tokens[index + 2 + seq_len(prod(shape))]
    values <- switch(tokens[index + 1],
      float64 = decode_numbers(entries),
      bool = entries == "1",
      entries # Labels stay text, since a 64-bit integer may not fit in a double.
    )
    if (length(shape) == 2) values <- matrix(values, shape[1], shape[2], byrow = TRUE)
    arrays[[tokens[index]]] <- values
    index <- index + 3 + prod(shape)
  }
  arrays
}

# An aliased column has the coefficient NA, which means 0. A NaN is a result, and is passed on.
get_coefficients <- function(fit) {
  coefficients <- fit$coefficients
  coefficients[fit$qr$pivot[seq_along(coefficients) > fit$rank]] <- 0
  coefficients
}

call_lm_fit <- function(A, b, weights = NULL, intercept = FALSE) {
  X <- if (intercept) cbind(1, A) else A
  fit <- if (is.null(weights)) lm.fit(X, b) else lm.wfit(X, b, weights)
  z <- get_coefficients(fit)
  squares <- if (is.null(weights)) fit$residuals^2 else (weights * fit$residuals^2)[weights > 0]
  list(x = tail(z, ncol(A)), intercept = if (intercept) z[1], rank = fit$rank, rss = sum(squares))
}

# Returns the covariance of all the coefficients, with NA for the aliased ones.
compute_covariance <- function(fit, clusters) {
  covariance <- vcov(fit)
  is_estimated <- !is.na(coef(fit))
  if (covariance_type != "classical" && any(is_estimated)) {
    covariance[is_estimated, is_estimated] <- if (is.null(clusters)) {
      sandwich::vcovHC(fit, type = covariance_type)
    } else if (length(unique(clusters)) > 1) {
      sandwich::vcovCL(fit, cluster = clusters, type = "HC1")
    } else {
      NA # It is undefined for a single cluster.
    }
  }
  covariance
}

call_lm <- function(A, b, weights = NULL, intercept = FALSE, clusters = NULL, fixed_effects = NULL,
                    missing = FALSE) {
  X <- A
  for (labels in if (!is.null(fixed_effects)) asplit(fixed_effects, 2)) {
    X <- cbind(outer(c(labels), unique(c(labels)), "=="), X)
  }
  formula <- if (intercept || !is.null(fixed_effects)) b ~ X else b ~ 0 + X
  fit <- lm(formula, weights = weights, na.action = if (missing) na.omit else na.fail)
  clusters <- clusters[setdiff(seq_along(b), fit$na.action)]
  z <- get_coefficients(fit)
  columns <- tail(seq_along(z), ncol(A))
  covariance <- compute_covariance(fit, clusters)
  errors <- sqrt(diag(covariance))
  t_values <- (z / errors)[columns]
  t_degrees <- if (is.null(clusters)) fit$df.residual else length(unique(clusters)) - 1
  statistics <- summary(fit)
  list(
    x = z[columns],
    intercept = if (intercept) z[1],
    covariance = covariance[columns, columns],
    standard_errors = errors[columns],
    intercept_standard_error = if (intercept) errors[1],
    t_values = t_values,
    p_values = 2 * pt(-abs(t_values), t_degrees),
    fitted_values = fitted(fit),
    residuals = residuals(fit),
    leverage = if (!any(weights == 0, na.rm = TRUE)) hatvalues(fit),
    r_squared = statistics$r.squared,
    adjusted_r_squared = statistics$adj.r.squared,
    degrees_of_freedom = fit$df.residual,
    rank = fit$rank,
    rss = deviance(fit)
  )
}

encode_outputs <- function(outputs) {
  tokens <- character()
  for (key in names(Filter(Negate(is.null), outputs))) {
    values <- outputs[[key]]
    numbers <- if (key %in% c("rank", "degrees_of_freedom")) values else encode_numbers(values)
    tokens <- c(tokens, if (key == "x") "ok" else key, numbers)
  }
  tokens
}

build_reply <- function(tokens) {
  is_version_1 <- tokens[1] == "lsqcheck/1"
  has_vector_b <- if (is_version_1) tokens[7] == "0" else !grepl("x", tokens[5])
  if (tokens[3] != "float64" || !has_vector_b) {
    return("unsupported only one float64 problem with a vector b")
  }
  arrays <- (if (is_version_1) read_version_1 else read_version_2)(tokens[-(1:4)])
  solve <- if (length(covariance_type)) call_lm else call_lm_fit
  tryCatch(encode_outputs(suppressWarnings(do.call(solve, arrays))), error = function(error) {
    c("error", gsub("\n", " ", conditionMessage(error)))
  })
}

writeLines(paste("lsqcheck/1 0 library R", getRversion()))
writeLines(paste("lsqcheck/1 0 function", if (length(covariance_type)) "lm" else "lm.fit"))
writeLines("lsqcheck/1 0 language r")
input <- file("stdin", "r")
while (length(line <- readLines(input, n = 1)) > 0) {
  tokens <- strsplit(line, " ", fixed = TRUE)[[1]]
  if (!tokens[1] %in% c("lsqcheck/1", "lsqcheck/2")) stop("not a request of a known version")
  writeLines(paste(c(tokens[1:2], build_reply(tokens)), collapse = " "))
  flush(stdout())
}
