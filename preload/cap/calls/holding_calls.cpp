// The calls after which the kernel, or one of libc's own threads, goes on using memory. That memory
// is held until it is freed.

#include <aio.h>
#include <sys/uio.h>
#include <ucontext.h>

#include <algorithm>
#include <csignal>

#include "preload/cap/calls/windows.hpp"
#include "preload/cap/long_pins.hpp"
#include "preload/core/next_call.hpp"

namespace tenure::preload {
namespace {

void pin_bytes_for_long(const volatile void* first, std::size_t bytes) noexcept {
  pin_for_long({detail::address_of(const_cast<const void*>(first)), bytes}, LongPinKind::Open);
}

void pin_request(const aiocb* request) noexcept {
  if (request == nullptr) return;
  pin_bytes_for_long(request, sizeof *request);
  pin_buffer_for_long(
      {detail::address_of(const_cast<const void*>(request->aio_buf)), request->aio_nbytes},
      LongPinKind::Open);
}

template <CallName Name>
int start_request(aiocb* request) {
  pin_request(request);
  return call_next<Name>(request);
}

template <CallName Name>
int start_requests(int mode, aiocb* const* requests, int count, sigevent* notice) {
  std::for_each(requests, requests + std::max(count, 0), pin_request);
  return call_next<Name>(mode, requests, count, notice);
}

}  // namespace

TENURE_REPLACE(int, aio_read, (aiocb * request)) { return start_request<"aio_read">(request); }
TENURE_REPLACE(int, aio_read64, (aiocb * request)) { return start_request<"aio_read64">(request); }
TENURE_REPLACE(int, aio_write, (aiocb * request)) { return start_request<"aio_write">(request); }
TENURE_REPLACE(int, aio_write64, (aiocb * request)) {
  return start_request<"aio_write64">(request);
}

TENURE_REPLACE(int, lio_listio, (int mode, aiocb* const* requests, int count, sigevent* notice)) {
  return start_requests<"lio_listio">(mode, requests, count, notice);
}

TENURE_REPLACE(int, lio_listio64, (int mode, aiocb* const* requests, int count, sigevent* notice)) {
  return start_requests<"lio_listio64">(mode, requests, count, notice);
}

/// The pipe refers to the pages, rather than copy them.
TENURE_REPLACE(ssize_t, vmsplice,
               (int pipe, const iovec* parts, std::size_t count, unsigned flags)) {
  pin_parts_for_long(parts, count);
  return call_with([=] { return call_next<"vmsplice", ssize_t>(pipe, parts, count, flags); },
                   Operand(parts, count * sizeof(iovec), detail::Access::Read));
}

// The kernel cannot deliver a signal, ours included, on a stack that is closed.

TENURE_REPLACE(int, sigaltstack, (const stack_t* stack, stack_t* old_stack)) {
  const bool is_set = stack != nullptr && (stack->ss_flags & SS_DISABLE) == 0;
  if (is_set) pin_bytes_for_long(stack->ss_sp, stack->ss_size);
  return call_with([=] { return call_next<"sigaltstack">(stack, old_stack); },
                   Operand(stack, sizeof *stack), Operand(old_stack, sizeof *old_stack));
}

TENURE_REPLACE(int, pthread_attr_setstack,
               (pthread_attr_t * attributes, void* stack, std::size_t bytes)) {
  pin_bytes_for_long(stack, bytes);
  return call_next<"pthread_attr_setstack">(attributes, stack, bytes);
}

/// It passes on up to eight arguments for the function, and reads garbage for those that are
/// absent.
TENURE_REPLACE(void, makecontext,
               (ucontext_t * context, void (*function)(), int count, long a, long b, long c, long d,
                long e, long f, long g, long h)) {
  pin_bytes_for_long(context->uc_stack.ss_sp, context->uc_stack.ss_size);
  pin_bytes_for_long(context, sizeof *context);
  call_next<"makecontext">(context, function, count, a, b, c, d, e, f, g, h);
}

}  // namespace tenure::preload
