#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/amqp10/filters/expression.h"

namespace quorate::amqp10 {

struct SqlToken {
  enum class Kind : uint8_t {
    // A keyword in capitals, or an operator.
    kSign,
    kNumber,
    kString,
    kBinary,
    // It may begin with a section and a dot.
    kName,
    // One that was in brackets, and so is that of an application property.
    kQuotedName,
  };

  Kind kind = Kind::kSign;
  std::string text;
  Expression::Number number;
};

// Gives no more than `most`.
absl::StatusOr<std::vector<SqlToken>> SplitSql(std::string_view sql, size_t most);

}  // namespace quorate::amqp10
