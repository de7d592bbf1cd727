#include "base/inflater.hpp"

#include <dlfcn.h>
#include <zlib.h>

#if __has_include(<isa-l/igzip_lib.h>)
#include <isa-l/igzip_lib.h>
#define STEPSCOPE_KNOWS_ISAL
#endif

#include "base/host.hpp"
#include "stepscope/error.hpp"

namespace stepscope {
namespace {

// Both libraries' streams have these four members.
template <typename Stream, typename Call>
int advance_stream(Stream& stream, std::span<std::uint8_t>& input, std::span<std::uint8_t>& output,
                   Call call) {
  stream.next_in = input.data();
  stream.avail_in = static_cast<std::uint32_t>(input.size());
  stream.next_out = output.data();
  stream.avail_out = static_cast<std::uint32_t>(output.size());
  const int status = call(&stream);
  input = input.last(stream.avail_in);
  output = output.last(stream.avail_out);
  return status;
}

class ZlibInflater final : public Inflater {
 public:
  ZlibInflater() {
    constexpr int kGzipWindow = 15 + 16;
    if (inflateInit2(&stream_, kGzipWindow) != Z_OK) {
      throw Error("cannot start decompressing: out of memory");
    }
  }
  ~ZlibInflater() override { inflateEnd(&stream_); }

  Result inflate(std::span<std::uint8_t>& input, std::span<std::uint8_t>& output) override {
    const int status = advance_stream(
        stream_, input, output, [](z_stream* stream) { return ::inflate(stream, Z_NO_FLUSH); });
    if (status == Z_OK || status == Z_BUF_ERROR || status == Z_STREAM_END)
      return {.member_ended = status == Z_STREAM_END};
    return {.damage = stream_.msg != nullptr ? stream_.msg : zError(status)};
  }

  void begin_next_member() override { inflateReset(&stream_); }

 private:
  z_stream stream_{};
};

#ifdef STEPSCOPE_KNOWS_ISAL

// It is opened at run time, so that one wheel works with and without it.
struct IsalLibrary {
  static const IsalLibrary& get() {
    static const IsalLibrary library;
    return library;
  }

  template <typename Function>
  Function* find(const char* name) const {
    return handle != nullptr ? reinterpret_cast<Function*>(::dlsym(handle, name)) : nullptr;
  }

  void* handle = ::dlopen("libisal.so.2", RTLD_NOW | RTLD_LOCAL);
  decltype(isal_inflate_init)* init = find<decltype(isal_inflate_init)>("isal_inflate_init");
  decltype(isal_inflate)* inflate = find<decltype(isal_inflate)>("isal_inflate");
};

class IsalInflater final : public Inflater {
 public:
  IsalInflater() { start(); }

  Result inflate(std::span<std::uint8_t>& input, std::span<std::uint8_t>& output) override {
    const int status = advance_stream(state_, input, output, IsalLibrary::get().inflate);
    if (status == ISAL_DECOMP_OK) return {.member_ended = state_.block_state == ISAL_BLOCK_FINISH};
    return {.damage = status == ISAL_INCORRECT_CHECKSUM ? "incorrect data check" : "invalid data"};
  }

  void begin_next_member() override { start(); }

 private:
  void start() {
    IsalLibrary::get().init(&state_);
    state_.crc_flag = ISAL_GZIP;
  }

  inflate_state state_{};
};

#endif

}  // namespace

bool inflates_with_isal() {
#ifdef STEPSCOPE_KNOWS_ISAL
  if (!environment_flag(kIsalVariable, true)) return false;
  return IsalLibrary::get().init != nullptr && IsalLibrary::get().inflate != nullptr;
#else
  return false;
#endif
}

std::unique_ptr<Inflater> Inflater::make() {
#ifdef STEPSCOPE_KNOWS_ISAL
  if (inflates_with_isal()) return std::make_unique<IsalInflater>();
#endif
  return std::make_unique<ZlibInflater>();
}

}  // namespace stepscope
