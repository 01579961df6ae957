// A pickle is refused with a message, or gives a trace that can be stored and reported on.

#include "fuzz/input.hpp"
#include "support/scratch_folder.hpp"
#include "trace/snapshot/read_snapshot.hpp"

void tenure::test::fuzz(std::string_view input) {
  static const ScratchFolder folder;
  detail::TraceFile file;
  try {
    file = detail::read_snapshot(detail::InputFile(as_file(input)), "");
  } catch (const std::invalid_argument&) {
    return;
  }
  REQUIRE(!file.devices.empty());
  for (const Block& block : file.trace.blocks) REQUIRE(block.lower < block.upper);
  REQUIRE(!report_text(file.trace).empty() && !report_json(file.trace).empty());
  write_trace(file.trace, folder.path("copy.csv"));
  REQUIRE(file.trace.blocks.empty() || read_trace(folder.path("copy.csv")) == file.trace);
}
