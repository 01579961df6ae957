// A journal is refused with a message, or gives a report, as far as it can be read.

#include <tenure/report/job_report.hpp>

#include <stdexcept>

#include "fuzz/input.hpp"
#include "journal/format.hpp"
#include "support/scratch_folder.hpp"

void tenure::test::fuzz(std::string_view input) {
  using detail::journal::Header;
  using detail::journal::Sample;
  static const ScratchFolder folder;
  // An input leaves out all but the first eight samples, which would be most of it.
  constexpr std::size_t kLeftOut = sizeof(Header::samples.values) - 8 * sizeof(Sample);
  std::string bytes(input);
  if (bytes.size() >= sizeof(Header) - kLeftOut)
    bytes.insert(sizeof(Header) - kLeftOut, kLeftOut, '\0');
  try {
    const detail::JobReport report(folder.write("1.journal", bytes), 1);
    REQUIRE(report.json().starts_with('{'));
    for (const std::string& text : {report.text(), report.top(24)})
      REQUIRE(!text.empty() && text.find('\x1b') == std::string::npos);
    report.write_page(folder.path("page.html"));
  } catch (const std::invalid_argument&) {
    return;
  }
}
