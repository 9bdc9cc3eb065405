#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/time.h"
#include "broker/message/amqp10/sections.h"

namespace quorate::amqp10 {

// A condition on the properties of a message, in SQL's logic of true, false and unknown. It is
// built from its leaves up, and the last term that was added is the whole.
class Expression {
 public:
  using Term = size_t;
  enum class Operator : uint8_t {
    kAnd,
    kOr,
    kEqual,
    kUnequal,
    kLess,
    kAtMost,
    kGreater,
    kAtLeast,
    kPlus,
    kMinus,
    kTimes,
    kOver,
    kRemainder,
    // These have one operand.
    kNot,
    kIsNull,
    // These have none.
    kPriority,
    kNow,
  };
  // Wide enough for every long and ulong.
  struct Number {
    long double value = 0;
    bool is_integer = true;
  };
  // A pattern is bytes to be matched, and these two.
  static constexpr char16_t kAnyCharacter = 0x100;
  static constexpr char16_t kAnyText = 0x101;

  // What matching patterns against one message may cost. Past it, they match nothing.
  static constexpr size_t kMostSteps = 1'000'000;

  bool empty() const { return terms_.empty(); }
  // About how much memory it takes.
  size_t bytes() const { return bytes_; }

  Term Constant(const message::amqp10::Value& value);
  Term Constant(Number number) { return Add(number); }
  Term Truth(bool truth) { return Add(truth); }
  Term Text(std::string text);
  Term Property(message::amqp10::Property field) { return Add(field); }
  Term ApplicationProperty(std::string_view name);
  Term Apply(Operator what, Term left = 0, Term right = 0) {
    return Add(Application{what, left, right});
  }
  Term Like(Term text, std::u16string pattern);
  Term In(Term item, std::vector<Term> choices);

  // Whether it is true of the message. An empty one always is.
  bool Matches(const message::amqp10::Sections& message, WallTime now) const;

 private:
  class Evaluation;
  struct Application {
    Operator what = Operator::kNot;
    Term left = 0;
    Term right = 0;
  };
  struct Lookup {
    size_t name = 0;
  };
  struct Pattern {
    Term text = 0;
    std::u16string pattern;
  };
  struct Membership {
    Term item = 0;
    std::vector<Term> choices;
  };
  using Node = std::variant<std::monostate, bool, Number, std::string, message::amqp10::Property,
                            Lookup, Application, Pattern, Membership>;

  Term Add(Node node);

  std::vector<Node> terms_;
  // The application properties that it asks for, numbered from zero.
  absl::flat_hash_map<std::string, size_t> names_;
  size_t bytes_ = 0;
};

}  // namespace quorate::amqp10
