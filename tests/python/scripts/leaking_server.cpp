// A server whose thread forgets a buffer for each request, among larger ones that it frees.

#include <chrono>
#include <string>
#include <thread>
#include <vector>

namespace {

std::vector<std::string> sessions;

[[gnu::noinline]] void remember_session(int request) {
  sessions.emplace_back(2000 + request % 7, 'x');  // leak
}

[[gnu::noinline]] std::size_t answer(int request) {
  const std::vector<char> reply(100'000, static_cast<char>(request));
  remember_session(request);
  return std::string(reply.begin(), reply.end()).find('y');
}

}  // namespace

int main() {
  std::thread([] {
    for (int request = 0; request < 25'000; ++request) {
      if (answer(request) == 1) return;
      if (request % 250 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }).join();
}
