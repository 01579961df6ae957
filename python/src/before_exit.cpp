#include "before_exit.hpp"

#include <pthread.h>

#include <atomic>
#include <thread>

#include "bindings.hpp"

namespace tenure::python {
namespace {

std::atomic<bool> has_exit_begun = false;
std::atomic<int> holds_on_exit = 0;
thread_local int holds_of_this_thread = 0;
thread_local bool is_running_exit = false;

void begin_exit() {
  is_running_exit = true;
  has_exit_begun = true;
  const WithoutGil others_run;
  while (holds_on_exit > holds_of_this_thread) std::this_thread::yield();
}

}  // namespace

void BeforeExit::install() {
  pthread_atfork(nullptr, nullptr, [] { holds_on_exit = holds_of_this_thread; });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(begin_exit));
}

BeforeExit::BeforeExit() noexcept {
  ++holds_of_this_thread;
  ++holds_on_exit;
  is_in_time_ = !has_exit_begun || is_running_exit;
}

BeforeExit::~BeforeExit() {
  --holds_on_exit;
  --holds_of_this_thread;
}

}  // namespace tenure::python
