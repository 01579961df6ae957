#pragma once

#include <array>

namespace tenure::test {

/// A system call that the cap cannot see. An error is a negative errno.
inline long call_without_libc(long number, const std::array<long, 6>& arguments) {
#if defined(__x86_64__)
  register long fourth asm("r10") = arguments[3];
  register long fifth asm("r8") = arguments[4];
  register long sixth asm("r9") = arguments[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth), "r"(fifth),
                 "r"(sixth)
               : "rcx", "r11", "memory");
  return number;
#else
  long result = 0;
  asm volatile(
      "ldp x0, x1, [%2]; ldp x2, x3, [%2, 16]; ldp x4, x5, [%2, 32]; mov x8, %1; svc 0; mov %0, x0"
      : "=r"(result)
      : "r"(number), "r"(arguments.data())
      : "x0", "x1", "x2", "x3", "x4", "x5", "x8", "memory");
  return result;
#endif
}

}  // namespace tenure::test
