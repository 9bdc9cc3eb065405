#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "broker/amqp10/filters/expression.h"

namespace quorate::amqp10 {

// As in RabbitMQ.
inline constexpr size_t kMostSqlCharacters = 4096;
inline constexpr size_t kMostSqlTokens = 200;

// Reads the part of OASIS's SQL filter expressions that RabbitMQ does. Keywords are in any case.
absl::StatusOr<Expression> ParseSql(std::string_view sql);

// The field of the properties section that is spelled so, with `separator` between its words.
std::optional<message::amqp10::Property> PropertyNamed(std::string_view name, char separator);

}  // namespace quorate::amqp10
