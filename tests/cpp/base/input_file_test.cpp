#include "base/input_file.hpp"

#include <zlib.h>

#include <fstream>
#include <random>

#include "trace_support.hpp"

namespace stepscope::test {

class GzipInput : public testing::Test {
 protected:
  std::string inflated(std::string_view bytes, std::size_t piece = 1 << 16) const {
    std::ofstream(dir_.path() / "file", std::ios::binary) << bytes;
    InputFile file(dir_.path() / "file");
    std::string text;
    std::string buffer(piece, '\0');
    for (std::size_t count = piece; count == piece;) {
      count = file.read(buffer.data(), piece);
      text.append(buffer, 0, count);
    }
    return text;
  }

 private:
  TempDir dir_;
};

namespace {

std::string random_digits(std::size_t size) {
  std::minstd_rand random(size);
  std::string text(size, '\0');
  for (char& digit : text) digit = static_cast<char>('0' + random() % 10);
  return text;
}

// With every optional field in its header. At level 0 the text is stored as it is.
std::string gzip_member(std::string text, int level) {
  std::string name = "trace.json";
  auto* const field = reinterpret_cast<Bytef*>(name.data());
  gz_header header{};
  header.extra = header.name = header.comment = field;
  header.extra_len = 4;
  header.hcrc = 1;
  std::string member(text.size() + 256, '\0');
  z_stream stream{};
  deflateInit2(&stream, level, Z_DEFLATED, 15 + 16, 8, Z_DEFAULT_STRATEGY);
  deflateSetHeader(&stream, &header);
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(member.data());
  stream.avail_out = static_cast<uInt>(member.size());
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  member.resize(stream.total_out);
  deflateEnd(&stream);
  return member;
}

}  // namespace

TEST_F(GzipInput, IsTheSameInPiecesOfAnySize) {
  const std::string text = random_digits(300'000);
  const std::string file = gzip_member(text, 6) + gzip_member("", 6) + gzipped(text) + '\0';
  for (const std::size_t piece : {1U, 7U, 4096U, 300'000U, 1'000'000U})
    EXPECT_TRUE(inflated(file, piece) == text + text) << piece;
}

TEST_F(GzipInput, AMemberMayEndAnywhereInABlock) {
  for (std::size_t size = 65'400; size < 65'540; ++size) {
    const std::string text(size, 'a');
    EXPECT_TRUE(inflated(gzip_member(text, 0) + gzip_member("b", 6)) == text + "b") << size;
  }
}

TEST_F(GzipInput, GivesWhatItHasOfAFileThatIsCutAnywhere) {
  const std::string text = random_digits(600);
  const std::string file = gzip_member(text, 6);
  std::size_t most = 0;
  for (std::size_t size = 2; size < file.size(); ++size) {
    const std::string start = inflated(file.substr(0, size));
    EXPECT_TRUE(text.starts_with(start) && start.size() >= most) << size;
    most = start.size();
  }
  EXPECT_EQ(most, text.size());
}

TEST_F(GzipInput, NoDamagedBitGivesAWrongTextOfTheWholeLength) {
  const std::string text = random_digits(200);
  const std::string file = gzipped(text);
  int refused = 0;
  for (std::size_t bit = 16; bit < 8 * file.size(); bit += 3) {
    std::string damaged = file + std::string(1000, '\0');
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
    try {
      const std::string read = inflated(damaged);
      EXPECT_TRUE(read == text || read.size() != text.size()) << bit;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("gzip data is damaged"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 2 * std::ssize(file));
}

}  // namespace stepscope::test
