#pragma once

#include <initializer_list>
#include <string_view>

#include "broker/amqp/field_table.h"
#include "broker/management/target.h"

namespace quorate::management {

// Those query parameters, so that a JsonObject can read and refuse them like the members of a body.
inline amqp::Table ParametersOf(const Target& target,
                                std::initializer_list<std::string_view> names) {
  amqp::Table table;
  for (const std::string_view name : names) {
    if (const auto value = target.Parameter(name)) {
      table.Set(name, amqp::FieldView(amqp::FieldType::kString, *value));
    }
  }
  return table;
}

}  // namespace quorate::management
