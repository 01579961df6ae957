#pragma once

#include <string>

namespace tenure::cli {

struct ReportArguments {
  std::string input;
  std::string device;
  std::string output;
  bool json = false;
};

void run_report(const ReportArguments& arguments);

}  // namespace tenure::cli
