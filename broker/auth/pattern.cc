#include "broker/auth/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/log.h"
#include "base/work.h"

namespace quorate::auth {
namespace {

// PCRE2 counts steps afresh at each place in the subject, and a name has at most 255 of those.
constexpr uint32_t kMaxSteps = 5000;
// So the items that it tries are counted too, over all places.
constexpr size_t kMaxItems = 250'000;
constexpr uint32_t kMaxHeapKibibytes = 1024;

PCRE2_SPTR Units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

using Code = std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)>;

template <typename Value>
Value InfoOf(const Code& code, uint32_t what) {
  Value value = 0;
  if (code != nullptr) pcre2_pattern_info(code.get(), what, &value);
  return value;
}

// One thread's working memory.
class Matcher {
 public:
  Matcher() {
    CHECK(data_ != nullptr && context_ != nullptr);
    pcre2_set_match_limit(context_.get(), kMaxSteps);
    pcre2_set_heap_limit(context_.get(), kMaxHeapKibibytes);
  }

  bool Matches(const Code& code, std::string_view subject, bool counts_items) {
    items_ = position_ = 0;
    pcre2_set_callout(context_.get(), counts_items ? CountItem : nullptr, this);
    const int found =
        pcre2_match(code.get(), Units(subject), subject.size(), 0, 0, data_.get(), context_.get());
    ChargeWork(std::chrono::nanoseconds(100 + (10 * items_)));
    return found >= 0;
  }

 private:
  // An item such as \w* may pass over the whole subject, so the distance counts too.
  static int CountItem(pcre2_callout_block* block, void* data) {
    Matcher& self = *static_cast<Matcher*>(data);
    const size_t from = std::exchange(self.position_, block->current_position);
    self.items_ += 1 + ((std::max(from, self.position_) - std::min(from, self.position_)) / 8);
    return self.items_ > kMaxItems ? PCRE2_ERROR_CALLOUT : 0;
  }

  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data_{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context_{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
  size_t items_ = 0;
  size_t position_ = 0;
};

Matcher& ThisThreadsMatcher() {
  thread_local Matcher matcher;
  return matcher;
}

}  // namespace

struct Pattern::Compiled {
  std::string text;
  Code plain;
  // It calls out before each item. Null if that makes it too large for PCRE2.
  Code counting;
};

absl::StatusOr<Pattern> Pattern::Compile(std::string_view text) {
  if (text.size() > kMaxSize) {
    return absl::InvalidArgumentError(Text("the pattern is longer than ", kMaxSize, " bytes"));
  }
  int error = 0;
  PCRE2_SIZE offset = 0;
  const auto compile = [&](uint32_t options) {
    return Code(pcre2_compile(Units(text), text.size(), options, &error, &offset, nullptr),
                pcre2_code_free);
  };
  Code code = compile(0);
  if (code == nullptr) {
    std::array<PCRE2_UCHAR, 256> message{};
    pcre2_get_error_message(error, message.data(), message.size());
    return absl::InvalidArgumentError(Text("invalid regular expression '", text,
                                           "': ", reinterpret_cast<const char*>(message.data()),
                                           " at offset ", offset));
  }
  Pattern pattern;
  pattern.compiled_ = std::make_shared<const Compiled>(
      Compiled{std::string(text), std::move(code), compile(PCRE2_AUTO_CALLOUT)});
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

const std::string& Pattern::text() const {
  static const std::string kNone;
  return compiled_ != nullptr ? compiled_->text : kNone;
}

size_t Pattern::bytes() const {
  if (compiled_ == nullptr) return 0;
  return text().size() + InfoOf<size_t>(compiled_->plain, PCRE2_INFO_SIZE) +
         InfoOf<size_t>(compiled_->counting, PCRE2_INFO_SIZE);
}

bool Pattern::Matches(std::string_view subject) const {
  if (compiled_ == nullptr || compiled_->counting == nullptr) return MatchesAtAnyCost(subject);
  return ThisThreadsMatcher().Matches(compiled_->counting, subject, /*counts_items=*/true);
}

bool Pattern::HasBoundedCost() const {
  return compiled_ == nullptr || compiled_->counting != nullptr ||
         (InfoOf<uint32_t>(compiled_->plain, PCRE2_INFO_ALLOPTIONS) & PCRE2_ANCHORED) != 0;
}

bool Pattern::MatchesAtAnyCost(std::string_view subject) const {
  return compiled_ != nullptr &&
         ThisThreadsMatcher().Matches(compiled_->plain, subject, /*counts_items=*/false);
}

}  // namespace quorate::auth
