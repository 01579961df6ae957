#include <zlib.h>

#include <algorithm>
#include <climits>
#include <new>

#include "trace/compression/codec.hpp"

namespace tenure::detail {
namespace {

constexpr int kGzipWindowBits = MAX_WBITS + 16;  // the 16 asks for gzip's header and checksum

/// Calls `inflate` or `deflate`, and returns its status.
int run_zlib(int (*function)(z_stream*, int), z_stream& stream, std::string_view& input,
             std::span<char>& output, int flush) {
  const auto offered = static_cast<uInt>(std::min<std::size_t>(input.size(), UINT_MAX));
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
  stream.avail_in = offered;
  stream.next_out = reinterpret_cast<Bytef*>(output.data());
  stream.avail_out = static_cast<uInt>(output.size());
  const int status = function(&stream, flush);
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  input.remove_prefix(offered - stream.avail_in);
  output = output.last(stream.avail_out);
  return status;
}

class GzipExpander final : public Expander {
 public:
  GzipExpander() {
    if (inflateInit2(&stream_, kGzipWindowBits) != Z_OK) throw std::bad_alloc();
  }
  GzipExpander(const GzipExpander&) = delete;
  GzipExpander& operator=(const GzipExpander&) = delete;
  ~GzipExpander() override { inflateEnd(&stream_); }

  State expand(std::string_view& input, std::span<char>& output) override {
    if (is_whole_) {  // gzip allows zeros as padding here
      input.remove_prefix(std::min(input.find_first_not_of('\0'), input.size()));
      if (input.empty()) return State::Whole;
      inflateReset(&stream_);
    }
    const int status = run_zlib(inflate, stream_, input, output, Z_NO_FLUSH);
    is_whole_ = status == Z_STREAM_END;
    if (is_whole_) return State::Whole;
    return status == Z_OK || status == Z_BUF_ERROR ? State::Unfinished : State::Damaged;
  }

 private:
  z_stream stream_{};
  bool is_whole_ = false;
};

class GzipCompressor final : public Compressor {
 public:
  GzipCompressor() {
    constexpr int kDefaultMemoryLevel = 8;
    if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindowBits,
                     kDefaultMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  GzipCompressor(const GzipCompressor&) = delete;
  GzipCompressor& operator=(const GzipCompressor&) = delete;
  ~GzipCompressor() override { deflateEnd(&stream_); }

  void take(std::string_view& input, std::span<char>& output) override {
    run_zlib(deflate, stream_, input, output, Z_NO_FLUSH);
  }

  bool finish(std::span<char>& output) override {
    std::string_view nothing;
    return run_zlib(deflate, stream_, nothing, output, Z_FINISH) == Z_STREAM_END;
  }

 private:
  z_stream stream_{};
};

}  // namespace

std::unique_ptr<Expander> make_gzip_expander() { return std::make_unique<GzipExpander>(); }

std::unique_ptr<Compressor> make_gzip_compressor() { return std::make_unique<GzipCompressor>(); }

}  // namespace tenure::detail
