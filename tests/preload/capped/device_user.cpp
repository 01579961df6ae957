#include <cstddef>

extern "C" {

int cudaHostRegister(void* first, std::size_t bytes, unsigned flags);  // NOLINT: CUDA's name
void* ibv_reg_mr(void* domain, void* first, std::size_t bytes, int access);
int io_uring_queue_init(unsigned entries, void* ring, unsigned flags);

int use_liburing() { return io_uring_queue_init(4, nullptr, 0); }

int use_gpu(void* first, std::size_t bytes) { return cudaHostRegister(first, bytes, 0); }

int use_card(void* first, std::size_t bytes) {
  return ibv_reg_mr(nullptr, first, bytes, 0) != nullptr ? 0 : 1;
}
}
