# Time one R peer on the data and code that harness.py left in a folder.
folder <- commandArgs(trailingOnly = TRUE)[1]
layout <- jsonlite::read_json(file.path(folder, "columns.json"))
job <- jsonlite::read_json(file.path(folder, "job.json"))
for (package in job$packages) suppressMessages(library(package, character.only = TRUE))

d <- list()
for (i in seq_along(layout$columns)) {
  column <- layout$columns[[i]]
  values <- readBin(file.path(folder, i - 1), "double", layout$rows)
  values[is.nan(values)] <- NA
  levels <- unlist(column$levels)
  d[[column$name]] <- switch(column$kind, number = values, text = levels[values],
                             factor = structure(as.integer(values), levels = levels, class = "factor"))
}
d <- list2DF(d)
invisible(eval(parse(text = job$setup), globalenv()))

status <- function(key) {
  if (!file.exists("/proc/self/status")) return(NA)
  as.numeric(gsub("\\D", "", grep(key, readLines("/proc/self/status"), value = TRUE))) / 1024
}
now <- function() as.numeric(Sys.time())
code <- parse(text = job$code)
invisible(gc())
if (file.exists("/proc/self/clear_refs")) cat("5", file = "/proc/self/clear_refs")
before <- status("VmRSS")
tell <- function(word) {
  cat("\n", word, "\n", sep = "")
  flush(stdout())
}
tell("<ready>")
times <- c()
while (!length(times) || (times[1] <= job$long && (length(times) < 3 || sum(times[-1]) < job$seconds))) {
  begun <- now()
  answer <- suppressMessages(suppressWarnings(eval(code, new.env())))
  times <- c(times, now() - begun)
  if (length(times) == 1) {
    megabytes <- status("VmHWM") - before
    tell("<ran>")
  }
}
result <- list(seconds = min(times), megabytes = megabytes, answer = I(as.numeric(answer)))
jsonlite::write_json(result, file.path(folder, "result.json"), auto_unbox = TRUE, digits = NA, na = "null")
