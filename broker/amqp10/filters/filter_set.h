#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "broker/amqp10/codec/composite.h"
#include "broker/amqp10/filters/expression.h"
#include "broker/fields/field_table.h"
#include "broker/message/record.h"

namespace quorate::amqp10 {

// The filters of a source that is a stream. As the specification has it, one that is unknown or
// invalid has no effect, and the client sees that by its absence from the answer.
class FilterSet {
 public:
  // Of one filter on properties, as in RabbitMQ.
  static constexpr size_t kMostFields = 16;

  FilterSet() = default;
  explicit FilterSet(const Value& map);

  static bool HasJmsSelector(const Value& map);

  // Where to begin and which filter values to want, as the arguments of a consumer.
  const fields::Table& arguments() const { return arguments_; }
  // The map of those that have an effect.
  const std::string& in_effect() const { return in_effect_; }
  // Why the first of the others has none, or nothing.
  const std::string& fault() const { return fault_; }
  size_t bytes() const;

  bool Passes(const message::Record& record, WallTime now) const;

 private:
  // Each returns why the filter has no effect, or nothing.
  std::string Add(std::string_view name, const Value& filter);
  std::string AddSql(const Value& filter);
  std::string AddFields(const Value& filter, bool is_of_application);

  fields::Table arguments_;
  std::string in_effect_;
  std::string fault_;
  std::vector<Expression> conditions_;
};

}  // namespace quorate::amqp10
