// Commits one misuse, and exits with 0 unless something stops it: misuse PLACEMENT MISUSE BYTES

#include <tenure/tenure.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <thread>

namespace {

tenure::WorkspaceConfiguration configuration_for(const std::string& placement) {
  using tenure::BumpOptions;
  const std::map<std::string, tenure::WorkspaceConfiguration> configurations = {
      {"adaptive", {}},
      {"shared", {.context = tenure::Context("cpu_shared")}},
      {"file", {.location = tenure::LocationPolicy::Mmap}},
      {"budget", {.ram_budget = 64 << 20, .directory = "/var/tmp"}},
      {"arena", {.placement = BumpOptions{.initial_bytes = 8 << 20}}},
      {"spill", {.placement = BumpOptions{}}},
      {"shared-spill", {.placement = BumpOptions{}, .context = tenure::Context("cpu_shared")}},
      {"ring",
       {.placement = BumpOptions{.initial_bytes = 8 << 20,
                                 .allocation = tenure::AllocationPolicy::Strict,
                                 .reset = tenure::ResetPolicy::EndOfBuffer}}}};
  return configurations.at(placement);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const std::string misuse = argv[2];
  if (misuse == "unrelated-fault-with-a-handler") std::signal(SIGSEGV, [](int) { _exit(7); });
  if (misuse == "unrelated-fault-with-a-one-shot-handler") sysv_signal(SIGSEGV, [](int) {});

  const std::size_t bytes = tenure::parse_bytes(argv[3]);
  tenure::Workspace workspace("victim", configuration_for(argv[1]));
  tenure::Scope cycle = workspace.enter();
  void* const block = std::memset(workspace.allocate(bytes), 1, bytes);
  volatile char* const data = static_cast<char*>(block);
  const auto free_it = [&] {
    tenure::deallocate(block);
    cycle.close();
  };
  const auto fault_elsewhere = [&] { *reinterpret_cast<volatile char*>(bytes) = 1; };

  const std::map<std::string, std::function<void()>> misuses = {
      {"none",
       [&] {
         data[0] = data[bytes - 1];
         free_it();
       }},
      {"map-again",
       [&] {
         free_it();
         workspace = tenure::Workspace();
         if (mmap(block, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != block) _exit(3);
         data[5] = 0;
       }},
      {"write-after-end",
       [&] {
         data[bytes] = 0;
         free_it();
       }},
      {"read-after-end",
       [&] {
         data[0] = data[bytes];
         free_it();
       }},
      {"write-far-after-end", [&] { data[bytes + 60'000] = 0; }},
      {"use-a-stale-array",
       [&] {
         const auto array = tenure::Array::empty({1}, tenure::DataType::Int8);
         cycle.close();
         (void)array.data();
       }},
      {"write-before-start",
       [&] {
         data[-1] = 0;
         free_it();
       }},
      {"write-after-free",
       [&] {
         free_it();
         data[5] = 0;
       }},
      {"read-after-free",
       [&] {
         free_it();
         cycle = workspace.enter();
         static_cast<char*>(workspace.allocate(1))[0] = data[bytes - 1];
       }},
      {"write-after-stash",
       [&] {
         tenure::PagedBlock paged(block);
         paged.stash();
         data[5] = 0;
       }},
      {"free-twice",
       [&] {
         free_it();
         free_it();
       }},
      {"free-the-middle", [&] { tenure::deallocate(static_cast<char*>(block) + 64); }},
      {"free-a-foreigner", [&] { tenure::deallocate(&cycle); }},
      {"free-an-arrays-block",
       [&] {
         const auto array =
             tenure::Array::empty({static_cast<std::int64_t>(bytes)}, tenure::DataType::Int8);
         tenure::deallocate(array.data());
       }},
      {"leave-on-another-thread", [&] { std::thread([&] { cycle.close(); }).join(); }},
      {"unrelated-fault", fault_elsewhere},
      {"unrelated-fault-with-a-handler", fault_elsewhere},
      {"unrelated-fault-with-a-one-shot-handler", fault_elsewhere},
      {"sent-signal", [] { std::raise(SIGSEGV); }}};
  misuses.at(misuse)();
}
