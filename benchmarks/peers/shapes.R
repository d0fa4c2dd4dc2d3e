# Usage: Rscript shapes.R NETWORK.bif TABLE.csv CALL.... Prints the seconds that each call takes.
# A call may use `network`, its `graph` and the `table`.
suppressMessages(library(bnlearn))
network <- read.bif(commandArgs(TRUE)[1])
graph <- bn.net(network)
table <- read.csv(commandArgs(TRUE)[2], colClasses = "character", check.names = FALSE)
for (v in names(table)) table[[v]] <- factor(table[[v]], dimnames(network[[v]]$prob)[[1]])
seconds <- function(call) {
  start <- Sys.time()
  suppressWarnings(eval(call))
  as.numeric(Sys.time() - start, units = "secs")
}
for (call in lapply(commandArgs(TRUE)[-(1:2)], str2lang)) cat(min(replicate(8, seconds(call))), "")
