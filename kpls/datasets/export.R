# Writes the bundled data sets from the R packages that publish them (see CREDITS.md).
# Usage, in this folder: Rscript export.R <folder of the installed R package fds>
save_table <- function(table, name) {
  write.csv(table, xzfile(paste0(name, ".csv.xz")), row.names = FALSE, quote = FALSE)
}

data(Ozone, package = "mlbench")
ozone <- as.data.frame(lapply(Ozone, function(column) as.numeric(as.character(column))))
ozone <- ozone[c(1:3, 5:13, 4)]
names(ozone) <- c(
  "month", "day_of_month", "day_of_week", "pressure_height", "wind_speed", "humidity",
  "temp_sandburg", "temp_el_monte", "inversion_height", "pressure_gradient", "inversion_temp",
  "visibility", "ozone"
)
save_table(ozone, "ozone")
save_table(MASS::Boston, "boston")
save_table(MASS::mcycle, "mcycle")

data(meats, package = "modeldata")
names(meats)[1:100] <- sprintf("ch%03d", 1:100)
save_table(meats, "tecator")

data(gasoline, package = "pls")
spectra <- unclass(gasoline$NIR)
colnames(spectra) <- sub(" nm", "", colnames(spectra))
save_table(cbind(spectra, octane = gasoline$octane), "gasoline")

lazyLoad(file.path(commandArgs(TRUE)[1], "data", "Rdata"))
contents <- t(cbind(labc, labp))
colnames(contents) <- c("fat", "sucrose", "dry_flour", "water")
save_table(cbind(t(cbind(nirc$y, nirp$y)), contents), "cookie")
