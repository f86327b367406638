# Have brms write one model's Stan program and data, and list the parameters that a reader looks at.
# Usage: Rscript brms_program.R MODEL TABLE.csv FOLDER
suppressMessages(library(brms))
arguments <- setNames(commandArgs(trailingOnly = TRUE), c("model", "table", "folder"))
output <- function(name) file.path(arguments[["folder"]], name)

visits <- read.csv(arguments[["table"]])
visits$study <- factor(visits$study)
if (is.null(visits$treatment)) visits$treatment <- paste(visits$agent, visits$dose)
arm_label <- paste(visits$study, visits$treatment)
visits$arm <- as.integer(factor(arm_label, levels = unique(arm_label)))
treated <- visits$dose > 0
visits$trt <- relevel(factor(visits$treatment), ref = visits$treatment[!treated][1])

# One column for each agent: whether the arm takes it, and its log-linear dose.
agents <- sort(unique(visits$agent[treated]))
takes <- paste0("on", agents)
log_doses <- tolower(agents)
visits[takes] <- lapply(agents, function(agent) as.numeric(visits$agent == agent))
visits[log_doses] <- visits[takes] * log1p(visits$dose)

# Contrasts with a study's control have variance 1 and covariance 1/2. The control has no effect of
# its own, but brms accepts only a positive definite matrix.
first_visit <- match(seq_len(max(visits$arm)), visits$arm)
block <- ifelse(treated, as.integer(visits$study), -visits$arm)[first_visit]
between <- 0.5 * outer(block, block, "==")
diag(between) <- pmax(treated[first_visit], 1e-20)
rownames(between) <- colnames(between) <- seq_along(first_visit)

linear <- function(parameter, terms) reformulate(c("0", terms), parameter)
by_arm <- function(parameter, terms = NULL) {
  linear(parameter, c("study", terms, "(1 | p | gr(arm, cov = between))"))
}
vague <- function(parameter) {
  set_prior("normal(0, 100)", nlpar = parameter) + set_prior("normal(0, 5)", "sd", nlpar = parameter)
}
exponential <- function(terms, mean = y | se(se) ~ E * (1 - exp(-exp(K) * time)), ...) {
  list(bf(mean, by_arm("E", terms), by_arm("K", terms), nl = TRUE, ...), prior = vague("E") + vague("K"))
}

model <- switch(arguments[["model"]],
  obesity_loglinear = exponential(log_doses),
  obesity_random = exponential("trt"),
  obesity_loglinear_residual_ar1 = exponential(
    log_doses, y | se(se, sigma = TRUE) ~ E * (1 - exp(-exp(K) * time)),
    autocor = ~ ar(time, arm, cov = TRUE)
  ),
  replicate = list(
    bf(
      y | se(se) ~ (E + M * dose / (exp(D) + dose)) * (1 - exp(-exp(K) * time)),
      by_arm("E"), by_arm("K", log_doses), linear("M", takes), linear("D", takes), nl = TRUE
    ),
    prior = vague("E") + vague("K") + prior(normal(0, 100), nlpar = "M") + prior(normal(0, 1.5), nlpar = "D")
  ),
  stop("No brms model is called ", arguments[["model"]])
)
model <- c(model, list(data = visits, data2 = list(between = between)))

writeLines(do.call(stancode, model), output("model.stan"), sep = "")
data <- unclass(do.call(standata, model))
# brms marks Stan's arrays with a dim attribute, so only values without one may lose their brackets.
plain <- lapply(data, function(x) if (is.array(x)) I(array(x, dim(x))) else x)
jsonlite::write_json(plain, output("data.json"), auto_unbox = TRUE, digits = NA)

effects <- lapply(grep("^X_", names(data), value = TRUE), function(name) {
  sprintf("%s.%d", sub("X", "b", name), grep("^study", colnames(data[[name]]), invert = TRUE))
})
residual <- if (!is.null(data$Kar)) c("ar.1", "sigma")
writeLines(c(unlist(effects), "sd_1.1", "sd_1.2", "cor_1.1", residual), output("reported.txt"))
