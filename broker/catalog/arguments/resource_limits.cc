#include "broker/catalog/arguments/resource_limits.h"

#include <string_view>
#include <utility>

#include "base/log.h"
#include "broker/fields/field_table.h"

namespace quorate::catalog {
namespace {

constexpr std::string_view kMaxConnections = "max-connections";
constexpr std::string_view kMaxChannels = "max-channels";
constexpr std::string_view kMaxQueues = "max-queues";
constexpr std::string_view kMaxStoredBytes = "max-stored-bytes";
constexpr std::string_view kMaxPublishRate = "max-publish-rate";

std::optional<uint64_t> ReadLimit(std::string_view table, std::string_view name) {
  const auto field = fields::TableView(table).Find(name);
  const int64_t value = field ? field->AsInteger().value_or(-1) : -1;
  return value < 0 ? std::nullopt : std::optional<uint64_t>(value);
}

}  // namespace

bool IsAboutMessages(const proto::TopologyCommand::SetLimit& command) {
  return command.name() == kMaxStoredBytes || command.name() == kMaxPublishRate;
}

Refusal CheckLimitName(const proto::TopologyCommand::SetLimit& command) {
  const std::string_view other = command.has_user() ? kMaxChannels : kMaxQueues;
  if (command.name() == kMaxConnections || command.name() == other || IsAboutMessages(command))
    return std::nullopt;
  return PreconditionFailed(Text("unknown limit '", command.name(), "', expected ", kMaxConnections,
                                 ", ", other, ", ", kMaxStoredBytes, " or ", kMaxPublishRate));
}

Limits ReadLimits(std::string table) {
  Limits limits;
  limits.max_connections = ReadLimit(table, kMaxConnections);
  limits.max_channels = ReadLimit(table, kMaxChannels);
  limits.max_queues = ReadLimit(table, kMaxQueues);
  limits.max_stored_bytes = ReadLimit(table, kMaxStoredBytes);
  limits.max_publish_rate = ReadLimit(table, kMaxPublishRate);
  limits.table = std::move(table);
  return limits;
}

Limits WithLimit(const Limits& limits, const proto::TopologyCommand::SetLimit& command) {
  fields::Table table{fields::TableView(limits.table)};
  table.Erase(command.name());
  if (command.has_value()) table.Set(command.name(), fields::FieldValue::Integer(command.value()));
  return ReadLimits(table.view().Canonical());
}

}  // namespace quorate::catalog
