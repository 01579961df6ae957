#pragma once

#include <cstddef>
#include <string>

namespace tenure::cli {

struct ReportArguments {
  std::string input;
  std::string device;
  std::string output;
  std::size_t run = 1;
  bool json = false;
};

void run_report(const ReportArguments& arguments);

}  // namespace tenure::cli
