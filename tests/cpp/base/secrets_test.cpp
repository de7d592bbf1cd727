#include "base/secrets.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/json_writer.hpp"
#include "base/output_file.hpp"
#include "base/text.hpp"
#include "support.hpp"

namespace stepscope::test {

TEST(Secrets, AreKnownByTheirForm) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"403 for https://b.example/a.tar?X-Goog-Signature=ab12&x=1 now",
       "403 for https://b.example/a.tar?*** now"},
      {"retries exceeded with url: /a?sig=ab12 (Caused",
       "retries exceeded with url: /a?*** (Caused"},
      {"'https://h.example/cb#ab12'", "'https://h.example/cb#***'"},
      {"header b'Bearer abc\\n'", "header b'Bearer ***'"},
      {"{'Authorization': 'Basic dTpw', 'Accept': 'x'}", "{'Authorization': '***', 'Accept': 'x'}"},
      {"Cookie: a=b; c=d\nHost: h", "Cookie: ***\nHost: h"},
      {R"({"client_secret":"a\"b","n":1})", R"({"client_secret":"***","n":1})"},
      {"Server=a;Pwd=two words;Db=c", "Server=a;Pwd=***;Db=c"},
      {"Driver=x;PWD={a;b};Db=c", "Driver=x;PWD={***};Db=c"},
      {"host=a password=1234 db=c", "host=a password=*** db=c"},
      {"ran up --api-key abc --lr 1", "ran up --api-key *** --lr 1"},
      {"['up', '--token', 'abc']", "['up', '--token', '***']"},
      {"Command '['up', '-p', 'abc']' returned non-zero exit status 1.",
       "Command 'up ***' returned non-zero exit status 1."},
      {"Command 'mysql -pabc' timed out after 1 seconds",
       "Command 'mysql ***' timed out after 1 seconds"},
      {"Command 'A=abc up' died with <Signals.SIGKILL: 9>.",
       "Command '***' died with <Signals.SIGKILL: 9>."},
      {"Command '['up', 'cut off", "Command 'up ***"},
      {"Command '['up']' returned 1", "Command 'up' returned 1"},
      {"bad hf_abcdefghijklmnopqrst.", "bad ***."},
      {"got eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.c2ln here", "got *** here"},
      {"https://hooks.example/T0/xK9fQ2mZp7LwR4tYb8NcV1aD", "https://hooks.example/T0/***"},
      {"key 0123456789abcdef0123456789abcdef01234567 is unknown", "key *** is unknown"},
      {"Traceback:\n  File \"a.py\", line 3, in f\n    login(\"abc\")\n    ^^^^\nOSError: no",
       "Traceback:\n  File \"a.py\", line 3, in f\nOSError: no"},
  };
  for (const auto& [text, recorded] : cases) EXPECT_EQ(without_secrets(text), recorded);
}

TEST(Secrets, OrdinaryMessagesStayWhole) {
  for (const std::string text : {
           "mat1 and mat2 shapes cannot be multiplied (4096x512 and 1024x4096)",
           "Function 'ScaledDotProductFlashAttentionBackward0' returned nan values",
           "Qwen2VLForConditionalGeneration has no attribute 'hf_hub_download'",
           "Missing key(s) in state_dict: \"layers.0.self_attn.key.weight\"",
           "max_tokens=4096, pad_token=None, eos_token_id=2, token: 50257, use_auth_token=True",
           "error in the backward pass: out of memory. Did you forget it? See https://a.example/b",
           "undefined symbol: _ZN2at4_ops5zeros4callEN3c108ArrayRefINS2_6SymIntEEE",
           "No such file: '/data/tokens/shard-000123-of-004096.tar'",
           "KeyError: 'input_ids'",
           "CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemmStridedBatched(handle)`",
           "Command 'train' is not known",
       }) {
    EXPECT_EQ(without_secrets(text), text);
  }
}

TEST(Secrets, AnyTextIsSafeToSearch) {
  const auto piece = rc::gen::element<std::string>(
      "://", "@", "?", "#", "=", ":", "'", "\"", "\\", "{", " ", "\n", "%4", "+", "--token", "eyJ",
      "Bearer", "Command '", "' returned ", "[", "  File \"", "    ", "a", "/", ";");
  EXPECT_TRUE(rc::check([&] {
    std::string text;
    for (const auto& each : *rc::gen::container<std::vector<std::string>>(piece)) text += each;
    RC_ASSERT(without_secrets(text + " Bearer zq7").find("zq7") == std::string::npos);
  }));
}

TEST(Text, CharactersThatReorderOrControlAreSpelledOut) {
  // NOLINTNEXTLINE(misc-misleading-bidirectional): they are what is tested
  const std::string text = "a\xE2\x80\xAE\xE2\x81\xA6\xE2\x80\xA8\xC2\x9B\x7Fé";
  EXPECT_EQ(printable(text), "a\\u202e\\u2066\\u2028\\x9b\\x7fé");
  EXPECT_EQ(trim(json_string(text)), "\"a\\u202e\\u2066\\u2028\\u009b\\u007fé\"");
}

TEST(Files, ADescriptorThatWasTakenOverIsNeitherUsedNorClosed) {
  const TempDir dir;
  const File theirs = File::create(dir.path() / "theirs");
  int number = 0;
  {
    const File kept = File::create(dir.path() / "kept");
    const File deleted = File::create(dir.path() / "deleted");
    fs::remove(deleted.path());
    number = deleted.descriptor();
    const int other = ::dup2(theirs.descriptor(), kept.descriptor());
    ::dup2(theirs.descriptor(), number);
    kept.write_at(0, "ours", 4);
    EXPECT_THROW(deleted.write_at(0, "ours", 4), Error);
    ::close(other);
  }
  EXPECT_EQ(::close(number), 0);
  EXPECT_EQ(theirs.size(), 0U);
  EXPECT_EQ(read_small_file(dir.path() / "kept"), "ours");
}

TEST(Files, AScratchFileOutlivesItsDescriptor) {
  const TempDir dir;
  replace_small_file(dir.path() / "trace", "text");
  const ScratchFile scratch(dir.path() / "trace");
  ::close(std::stoi(scratch.path().filename()));
  EXPECT_EQ(read_small_file(scratch.path()), "text");
}

}  // namespace stepscope::test
