#include "options.hpp"

#include <tenure/base/bytes.hpp>

#include <CLI/CLI.hpp>

#include <cstdlib>
#include <limits>
#include <stdexcept>

namespace train {

Options parse_options(int argc, const char* const* argv) {
  Options options;
  std::string location = "ram";
  const auto count = CLI::Range(1, std::numeric_limits<int>::max()).description("POSITIVE");

  CLI::App app("Trains on Fashion-MNIST, and compares the heap with bump and adaptive workspaces.");
  app.option_defaults()->always_capture_default();
  app.add_option("--network", options.network, "What to train")
      ->check(CLI::IsMember({"cnn", "lstm", "both"}));
  app.add_option("--epochs", options.epochs, "Passes over the training set")->check(count);
  app.add_option("--batch-size", options.batch_size, "Examples in a step")->check(count);
  app.add_option("--location", location, "Keep the workspaces in RAM, or in mapped files in TMPDIR")
      ->check(CLI::IsMember({"ram", "mmap"}));
  const auto set_budget = [&](const std::string& size) {
    try {
      options.ram_budget = tenure::parse_bytes(size);
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError("--ram-budget", error.what());
    }
  };
  app.add_option_function<std::string>(
         "--ram-budget", set_budget,
         "Page what waits for backward to disk, to stay within this, such as 16MiB")
      ->type_name("SIZE")
      ->default_str("none");
  app.add_option("--report", options.report,
                 "Write a page that shows where the first network's memory goes")
      ->type_name("FILE.html")
      ->take_last();
  app.add_option("--data", options.data, "A directory of MNIST's four IDX files, gzipped or not")
      ->type_name("DIR");
  try {
    app.parse(argc, argv);
    if (options.ram_budget != 0 && location != "ram")
      throw CLI::ExcludesError("--ram-budget", "--location " + location);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  if (location == "mmap") options.location = tenure::LocationPolicy::Mmap;
  return options;
}

}  // namespace train
