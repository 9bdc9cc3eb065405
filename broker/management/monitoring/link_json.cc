#include "broker/management/monitoring/link_json.h"

#include <xxhash.h>

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "broker/catalog/topology/link_table.h"
#include "broker/links/settings/settings.h"

namespace quorate::management {
namespace {

using proto::LinkStatus;

constexpr const char* kPausedReason = "paused; see 'quorate links start --help'";

std::optional<std::string> LinkTime(int64_t milliseconds,
                                    const char* format = "%Y-%m-%dT%H:%M:%SZ") {
  if (milliseconds == 0) return std::nullopt;
  return absl::FormatTime(format, absl::FromUnixMillis(milliseconds), absl::UTCTimeZone());
}

template <typename Value>
std::optional<Value> IfKnown(bool is_known, Value value) {
  return is_known ? std::optional(std::move(value)) : std::nullopt;
}

void WritePlace(JsonWriter& out, const LinkReport& link) {
  out.Member("node", link.node);
  out.Member("timestamp", LinkTime(link.status.since_ms(), "%Y-%m-%d %H:%M:%S").value_or(""));
  out.Member("vhost", link.status.vhost());
}

void WriteMigration(JsonWriter& out, const LinkReport& link) {
  const proto::LinkDefinition::Phase phase = link.definition.phase();
  out.Member("phase", absl::AsciiStrToLower(proto::LinkDefinition::Phase_Name(phase)));
  out.Member("settled", link.status.is_settled() && link.status.phase() == phase);
  out.Member("consumers", link.status.consumers());
  out.ArrayMember("queues", [&] {
    for (const LinkStatus::QueueProgress& queue : link.status.queues()) {
      out.Value([&] {
        out.Member("name", queue.name());
        out.Member("found", queue.found());
        out.Member("moved", queue.moved());
        out.Member("left", queue.left());
      });
    }
  });
}

}  // namespace

std::string_view TypeOf(const LinkStatus& link) {
  constexpr auto kTypes =
      std::to_array<std::string_view>({"shovel", "exchange", "queue", "migration"});
  return LinkStatus::Kind_IsValid(link.kind()) ? kTypes.at(link.kind()) : "";
}

std::string LowerName(LinkStatus::State state) {
  return absl::AsciiStrToLower(LinkStatus::State_Name(state));
}

std::string FederationIdOf(const LinkStatus& link) {
  const std::string key = Text(link.vhost(), "\n", TypeOf(link), "\n", link.downstream(), "\n",
                               link.name(), "\n", link.upstream());
  return absl::StrCat(absl::Hex(XXH32(key.data(), key.size(), 0), absl::kZeroPad8));
}

void WriteLink(JsonWriter& out, const LinkReport& link) {
  const LinkStatus& status = link.status;
  out.Member("vhost", status.vhost());
  out.Member("name", status.name());
  out.Member("component", catalog::NameOf(link.definition.component()));
  out.Member("type", link.is_bare_upstream() ? "upstream" : TypeOf(status));
  out.Member("downstream", IfKnown(!status.downstream().empty(), status.downstream()));
  out.Member("upstream", IfKnown(!status.downstream().empty(), status.upstream()));
  out.Member("node", IfKnown(!link.node.empty(), link.node));
  out.Member("state", link.is_bare_upstream() && status.state() != LinkStatus::PAUSED
                          ? "unused"
                          : LowerName(status.state()));
  out.Member("since", LinkTime(status.since_ms()));
  out.Member("source_uri", status.source_uri());
  out.Member("destination_uri", status.destination_uri());
  out.Member("moved", status.moved());
  out.Member("held", status.held());
  out.Member("lag", IfKnown(status.has_lag(), status.lag()));
  out.Member("remaining", IfKnown(status.has_remaining(), status.remaining()));
  out.Member("failures", status.failures());
  out.Member("error", IfKnown(!status.error().empty(), status.error()));
  out.Member("error_at", LinkTime(status.error_at_ms()));
  if (status.kind() == LinkStatus::BRIDGE) WriteMigration(out, link);
}

void WriteShovelStatus(JsonWriter& out, const LinkReport& link) {
  const LinkStatus& status = link.status;
  WritePlace(out, link);
  out.Member("name", status.name());
  out.Member("type", "dynamic");
  if (status.state() == LinkStatus::STARTING) return out.Member("state", "starting");
  out.Member("forwarded", status.moved());
  out.Member("pending", status.held());
  for (const char* member : {"remaining", "remaining_unacked"}) {
    status.has_remaining() ? out.Member(member, status.remaining())
                           : out.Member(member, "unlimited");
  }
  if (status.state() >= LinkStatus::FAILING) {
    out.Member("state", "terminated");
    return out.Member("reason",
                      status.state() == LinkStatus::PAUSED ? kPausedReason : status.error());
  }
  out.Member("state", LowerName(status.state()));
  out.Member("blocked_status", LowerName(status.state()));
  out.Member("src_uri", status.source_uri());
  out.Member("dest_uri", status.destination_uri());
  const fields::TableView value =
      links::ValueOf(link.definition).AsTable().value_or(fields::TableView());
  for (const auto& [key, member] :
       {std::pair("src-protocol", "src_protocol"), std::pair("dest-protocol", "dest_protocol")}) {
    out.Member(member,
               value.Find(key).value_or(fields::FieldView()).AsString().value_or("amqp091"));
  }
  for (const auto& [key, member] :
       {std::pair("src-queue", "src_queue"), std::pair("src-exchange", "src_exchange"),
        std::pair("src-exchange-key", "src_exchange_key"), std::pair("dest-queue", "dest_queue"),
        std::pair("dest-exchange", "dest_exchange"),
        std::pair("dest-exchange-key", "dest_exchange_key"),
        std::pair("src-address", "src_address"), std::pair("dest-address", "dest_address")}) {
    if (const auto given = value.Find(key)) out.Member(member, *given);
  }
}

void WriteFederationStatus(JsonWriter& out, const LinkReport& link) {
  const LinkStatus& status = link.status;
  WritePlace(out, link);
  out.Member(TypeOf(status), status.downstream());
  out.Member(Text("upstream_", TypeOf(status)), status.upstream());
  if (status.kind() == LinkStatus::QUEUE) {
    const auto tag = links::ValueOf(link.definition)
                         .AsTable()
                         .value_or(fields::TableView())
                         .Find("consumer-tag");
    tag ? out.Member("consumer_tag", *tag)
        : out.Member("consumer_tag", "federation-link-" + status.name());
  }
  out.Member("type", TypeOf(status));
  out.Member("upstream", status.name());
  out.Member("id", FederationIdOf(status));
  out.Member("uri", status.source_uri());
  constexpr std::array kStatuses = {"starting", "running", "running", "error", "shutdown"};
  out.Member("status", kStatuses.at(std::min<size_t>(status.state(), kStatuses.size() - 1)));
  if (status.state() >= LinkStatus::FAILING)
    out.Member("error", status.state() == LinkStatus::PAUSED ? kPausedReason : status.error());
}

}  // namespace quorate::management
