#include <zstd.h>
#include <zstd_errors.h>

#include <new>

#include "trace/compression/codec.hpp"

namespace tenure::detail {
namespace {

/// Has `function` work on the two buffers, and returns its result.
template <class Function>
std::size_t run_zstd(std::string_view& input, std::span<char>& output, Function function) {
  ZSTD_inBuffer in{input.data(), input.size(), 0};
  ZSTD_outBuffer out{output.data(), output.size(), 0};
  const std::size_t result = function(&in, &out);
  input.remove_prefix(in.pos);
  output = output.subspan(out.pos);
  return result;
}

class ZstdExpander final : public Expander {
 public:
  ZstdExpander() {
    if (!context_) throw std::bad_alloc();
  }

  State expand(std::string_view& input, std::span<char>& output) override {
    const std::size_t result = run_zstd(input, output, [&](auto* in, auto* out) {
      return ZSTD_decompressStream(context_.get(), out, in);
    });
    switch (ZSTD_getErrorCode(result)) {
      case ZSTD_error_no_error:
        return result == 0 ? State::Whole : State::Unfinished;
      case ZSTD_error_memory_allocation:
        throw std::bad_alloc();
      case ZSTD_error_frameParameter_windowTooLarge:
        return State::NeedsTooMuchMemory;
      default:
        return State::Damaged;
    }
  }

 private:
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

class ZstdCompressor final : public Compressor {
 public:
  ZstdCompressor() {
    if (!context_) throw std::bad_alloc();
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
  }

  void take(std::string_view& input, std::span<char>& output) override {
    run(input, output, ZSTD_e_continue);
  }

  bool finish(std::span<char>& output) override {
    std::string_view nothing;
    return run(nothing, output, ZSTD_e_end) == 0;
  }

 private:
  /// Returns how many bytes still wait to be written.
  std::size_t run(std::string_view& input, std::span<char>& output, ZSTD_EndDirective directive) {
    const std::size_t result = run_zstd(input, output, [&](auto* in, auto* out) {
      return ZSTD_compressStream2(context_.get(), out, in, directive);
    });
    if (ZSTD_isError(result) != 0)
      throw std::bad_alloc();  // nothing else fails with these settings
    return result;
  }

  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
};

}  // namespace

std::unique_ptr<Expander> make_zstd_expander() { return std::make_unique<ZstdExpander>(); }

std::unique_ptr<Compressor> make_zstd_compressor() { return std::make_unique<ZstdCompressor>(); }

}  // namespace tenure::detail
