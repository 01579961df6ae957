// A profile, plain or gzipped, is refused with a message or gives a trace that can be reported on.

#include "fuzz/input.hpp"
#include "trace/profile/read_profile.hpp"
#include "trace/trace_rules.hpp"

void tenure::test::fuzz(std::string_view input) {
  detail::TraceFile file;
  try {
    file = detail::read_profile(detail::InputFile(as_file(input)), "");
  } catch (const std::invalid_argument&) {
    return;
  }
  REQUIRE(!file.devices.empty() && !file.trace.blocks.empty());
  detail::require_well_formed(file.trace);
  for (const Block& block : file.trace.blocks) REQUIRE(block.lower < block.upper);
  REQUIRE(!report_text(file.trace).empty());
}
