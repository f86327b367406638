# Run a JAGS model in batches, for a caller that decides when the chains are long enough.
# Usage: Rscript jags_chains.R FOLDER, where FOLDER holds model.bug and job.json.
# Each line of input is a number of iterations. The answer is the CPU time used since JAGS built its
# graph, with the batch in draws.bin as doubles in (chain, iteration, parameter) order.
suppressMessages(library(rjags))
setwd(commandArgs(trailingOnly = TRUE))
job <- jsonlite::read_json("job.json", simplifyVector = TRUE, simplifyDataFrame = FALSE)
if (job$glm) load.module("glm", quiet = TRUE)
model <- jags.model("model.bug", job$data, job$starts, length(job$starts), n.adapt = 0, quiet = TRUE)

cpu <- function() sum(proc.time()[c("user.self", "sys.self")])
built <- cpu()
invisible(adapt(model, job$adaptation, end.adaptation = TRUE, progress.bar = "none"))
requests <- file("stdin", "r")
while (length(iterations <- readLines(requests, 1))) {
  batch <- jags.samples(model, "reported", as.integer(iterations), progress.bar = "none")
  writeBin(as.vector(batch$reported), "draws.bin")
  cat(cpu() - built, "\n")
  flush(stdout())
}
