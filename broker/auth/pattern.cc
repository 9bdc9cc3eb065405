#include "broker/auth/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "base/log.h"

namespace quorate::auth {
namespace {

// PCRE2 counts steps afresh at each place in the subject, and a name has at most 255 of those.
constexpr uint32_t kMaxSteps = 5000;
constexpr uint32_t kMaxHeapKibibytes = 1024;

PCRE2_SPTR Units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

// One thread's working memory.
class Matcher {
 public:
  Matcher() {
    CHECK(data_ != nullptr && context_ != nullptr);
    pcre2_set_match_limit(context_.get(), kMaxSteps);
    pcre2_set_heap_limit(context_.get(), kMaxHeapKibibytes);
  }

  bool Matches(const pcre2_code* code, std::string_view subject) {
    return pcre2_match(code, Units(subject), subject.size(), 0, 0, data_.get(), context_.get()) >=
           0;
  }

 private:
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data_{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context_{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

absl::StatusOr<Pattern> Pattern::Compile(std::string_view text) {
  if (text.size() > kMaxSize) {
    return absl::InvalidArgumentError(Text("the pattern is longer than ", kMaxSize, " bytes"));
  }
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(Units(text), text.size(), 0, &error, &offset, nullptr);
  if (code == nullptr) {
    std::array<PCRE2_UCHAR, 256> message{};
    pcre2_get_error_message(error, message.data(), message.size());
    return absl::InvalidArgumentError(Text("invalid regular expression '", text,
                                           "': ", reinterpret_cast<const char*>(message.data()),
                                           " at offset ", offset));
  }
  Pattern pattern;
  pattern.text_ = text;
  pattern.code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  return pattern;
}

std::string Pattern::Quote(std::string_view text) {
  std::string quoted;
  for (const unsigned char byte : text) {
    if (absl::ascii_isalnum(byte)) {
      quoted.push_back(static_cast<char>(byte));
    } else {
      absl::StrAppend(&quoted, "\\x", absl::Hex(byte, absl::kZeroPad2));
    }
  }
  return quoted;
}

bool Pattern::Matches(std::string_view subject) const {
  thread_local Matcher matcher;
  return code_ != nullptr && matcher.Matches(static_cast<const pcre2_code*>(code_.get()), subject);
}

}  // namespace quorate::auth
