// Takes its first large block inside `dl_iterate_phdr`, while another thread waits in `dlopen`.

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <chrono>
#include <string>
#include <thread>

int main() {
  static std::atomic<bool> is_inside = false;
  std::thread loader([] {
    while (!is_inside) std::this_thread::yield();
    dlopen("libresolv.so.2", RTLD_NOW);
  });
  const auto visit = [](dl_phdr_info* /*object*/, std::size_t /*size*/, void* /*context*/) {
    is_inside = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return static_cast<int>(std::string(32 << 20, 'x').back());
  };
  dl_iterate_phdr(visit, nullptr);
  loader.join();
}
