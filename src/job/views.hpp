#pragma once

// The forms in which a job is shown.

#include <cstddef>
#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "job/job.hpp"
#include "report/account.hpp"

namespace tenure::detail::job {

[[nodiscard]] std::string job_text(const Job& job);
[[nodiscard]] std::string job_json(const Job& job);
void write_job_page(const Job& job, const std::filesystem::path& path);

/// Such as "python train.py: 3 processes, at most 1.2 GiB, under the container's limit of 2.0 GiB".
[[nodiscard]] std::string subject_of(const Job& job);
/// The ending first.
[[nodiscard]] std::vector<Finding> findings_of(const Job& job);

/// What `tenure top` shows. The windows of an old process are long, so it tells growth from its own
/// looks, once it has had a few.
class TopView {
 public:
  void look_at(const Job& job);
  [[nodiscard]] std::string text(const Job& job, std::size_t rows) const;

 private:
  struct Look {
    Milliseconds time = 0;
    std::map<std::string, std::size_t> bytes_by_line;
  };

  [[nodiscard]] std::map<std::string, double> rates(const Job& job) const;

  std::deque<Look> looks_;
};

}  // namespace tenure::detail::job
