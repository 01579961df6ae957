#pragma once

#include <cstddef>
#include <string>

namespace tenure::cli {

struct TopArguments {
  std::string recording;
  std::size_t run = 1;
};

/// On a terminal it redraws until `q` or an interrupt. Otherwise it prints once.
void run_top(const TopArguments& arguments);

}  // namespace tenure::cli
