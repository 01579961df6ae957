#include <tenure/report/job_report.hpp>

#include <utility>

#include "base/clock.hpp"
#include "job/views.hpp"

namespace tenure::detail {

struct JobReport::State {
  std::filesystem::path recording;
  std::size_t run;
  job::Symbols symbols;
  job::TopView top;
  std::unique_ptr<job::Job> job;
};

bool is_recording(const std::filesystem::path& path) {
  std::error_code unknown;
  return std::filesystem::is_directory(path, unknown) ||
         (path.extension() == journal::kSuffix && std::filesystem::exists(path, unknown));
}

JobReport::JobReport(std::filesystem::path recording, std::size_t run)
    : state_(std::make_unique<State>(State{std::move(recording), run})) {
  refresh();
}

JobReport::~JobReport() = default;

void JobReport::refresh() {
  state_->job = std::make_unique<job::Job>(journal::read_run(state_->recording, state_->run),
                                           state_->symbols, milliseconds_of(CLOCK_REALTIME));
  state_->top.look_at(*state_->job);
}

bool JobReport::is_running() const { return state_->job->is_running(); }

std::string JobReport::text() const { return job::job_text(*state_->job); }

std::string JobReport::json() const { return job::job_json(*state_->job); }

void JobReport::write_page(const std::filesystem::path& path) const {
  job::write_job_page(*state_->job, path);
}

std::string JobReport::top(std::size_t rows) const { return state_->top.text(*state_->job, rows); }

}  // namespace tenure::detail
