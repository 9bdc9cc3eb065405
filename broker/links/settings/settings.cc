#include "broker/links/settings/settings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "absl/functional/function_ref.h"
#include "base/log.h"
#include "broker/catalog/model/entities.h"
#include "broker/fields/strings.h"
#include "broker/message/conversion.h"
#include "broker/message/properties.h"
#include "broker/routing/federation.h"

namespace quorate::links {
namespace {

using fields::FieldValue;
using fields::FieldView;
using proto::LinkDefinition;

constexpr size_t kMostAddresses = 64;
// Ten years of milliseconds.
constexpr int64_t kLargestNumber = 315'360'000'000;

// Reads the members of a value. It remembers the first fault, and which members have been asked
// for. No fault quotes a value.
class Members {
 public:
  explicit Members(FieldView value) : table_(value.AsTable().value_or(fields::TableView())) {
    if (!value.AsTable()) status_ = absl::InvalidArgumentError("it is not an object");
  }

  // RabbitMQ has two names for some.
  std::optional<FieldView> Find(std::string_view name, std::string_view older_name = "") {
    std::optional<FieldView> found;
    for (const std::string_view each : {older_name, name}) {
      if (each.empty()) continue;
      known_.insert(each);
      if (const auto value = table_.Find(each); value && value->type() != fields::FieldType::kVoid)
        found = value;
    }
    return found;
  }

  std::optional<std::string> Name(std::string_view name,
                                  size_t most_bytes = fields::kMaxShortString) {
    const auto value = Find(name);
    const auto text = value.value_or(FieldView()).AsString();
    if (value && (!text || text->size() > most_bytes))
      Refuse(name, Text("must be a string of at most ", most_bytes, " bytes"));
    return std::optional<std::string>(text);
  }

  std::optional<uint64_t> Number(std::string_view name, std::string_view older_name = "") {
    const auto value = Find(name, older_name);
    if (!value) return std::nullopt;
    const double number =
        value->AsDouble().value_or(static_cast<double>(value->AsInteger().value_or(-1)));
    if (number >= 0 && number <= kLargestNumber) return static_cast<uint64_t>(std::ceil(number));
    Refuse(name, Text("must be a number from 0 to ", kLargestNumber));
    return std::nullopt;
  }

  bool Flag(std::string_view name, std::string_view older_name = "") {
    const auto value = Find(name, older_name);
    if (value && !value->AsBool()) Refuse(name, "must be true or false");
    return value.value_or(FieldView()).AsBool().value_or(false);
  }

  // The first is the default.
  std::string_view Choice(std::string_view name, std::initializer_list<std::string_view> choices) {
    const std::optional<std::string> text = Name(name);
    const auto* found = std::ranges::find(choices, text.value_or(std::string(*choices.begin())));
    if (found != choices.end()) return *found;
    std::string listed;
    for (const std::string_view choice : choices)
      listed += Text(listed.empty() ? "" : ", ", choice);
    Refuse(name, "must be one of " + listed);
    return *choices.begin();
  }

  std::string Table(std::string_view name, std::string_view older_name = "") {
    const auto value = Find(name, older_name);
    // Erlang writes an empty object as [].
    if (!value || (value->AsArray() && value->payload().empty())) return "";
    if (!value->AsTable()) Refuse(name, "must be an object");
    return std::string(value->AsTable().value_or(fields::TableView()).bytes());
  }

  std::vector<Address> Addresses(std::string_view name, std::string_view default_vhost,
                                 Address::Protocol protocol = Address::Protocol::kAmqp091) {
    const auto value = Find(name);
    std::vector<Address> addresses;
    const auto add = [&](FieldView uri) {
      absl::StatusOr<Address> address =
          Address::Parse(uri.AsString().value_or(""), default_vhost, protocol);
      if (!address.ok())
        return Refuse(name, Text("is not a valid URI: ", address.status().message()));
      addresses.push_back(*std::move(address));
    };
    if (const auto list = value.value_or(FieldView()).AsArray()) {
      for (const FieldView uri : *list) add(uri);
    } else if (value) {
      add(*value);
    }
    if (addresses.empty()) Refuse(name, "is missing");
    if (addresses.size() > kMostAddresses) Refuse(name, Text("may have ", kMostAddresses, " URIs"));
    return addresses;
  }

  void Refuse(std::string_view name, std::string_view complaint) {
    status_.Update(absl::InvalidArgumentError(Text("'", name, "' ", complaint)));
  }

  // After all has been read.
  absl::Status Conclude() {
    for (const auto& [name, value] : table_) {
      if (!known_.contains(name)) Refuse(name, "is not a recognised setting");
    }
    return status_;
  }

 private:
  fields::TableView table_;
  std::set<std::string_view> known_;
  absl::Status status_;
};

template <typename Settings>
absl::StatusOr<Settings> Concluded(Members& members, Settings settings) {
  if (absl::Status status = members.Conclude(); !status.ok()) return status;
  return settings;
}

void ReadPace(Members& members, std::optional<uint64_t> prefetch, CarrierSettings& settings) {
  settings.prefetch = std::min<uint64_t>(prefetch.value_or(settings.prefetch), UINT16_MAX);
  settings.awaits_confirms =
      members.Choice("ack-mode", {"on-confirm", "on-publish", "no-ack"}) == "on-confirm";
  if (const auto seconds = members.Number("reconnect-delay"))
    settings.reconnect_delay = std::chrono::seconds(*seconds);
}

struct SideKeys {
  std::string_view uri, protocol, queue, queue_arguments, predeclared, exchange, key, address;
};

ShovelSettings::Side ReadSide(Members& members, const SideKeys& keys,
                              std::vector<Address>& addresses) {
  const std::string_view protocol = members.Choice(keys.protocol, {"amqp091", "local", "amqp10"});
  if (protocol == "amqp10") {
    // Room for an exchange and a key that are percent-encoded.
    constexpr size_t kLongestAddress = 2048;
    addresses = members.Addresses(keys.uri, catalog::kDefaultVhost, Address::Protocol::kAmqp10);
    const std::string address = members.Name(keys.address, kLongestAddress).value_or("");
    if (address.empty())
      members.Refuse(keys.address, Text("must be given, since '", keys.protocol, "' is amqp10"));
    return {.address = address};
  }
  if (members.Find(keys.address))
    members.Refuse(keys.address, Text("needs '", keys.protocol, "' to be amqp10"));
  addresses = members.Addresses(keys.uri, catalog::kDefaultVhost);
  for (Address& address : addresses) {
    if (protocol == "local") address.place = {};
  }
  ShovelSettings::Side side{members.Name(keys.queue), members.Table(keys.queue_arguments),
                            members.Flag(keys.predeclared), members.Name(keys.exchange),
                            members.Name(keys.key)};
  if (side.queue == "") members.Refuse(keys.queue, "is empty");
  if (side.queue && side.exchange)
    members.Refuse(keys.queue, Text("cannot be given with '", keys.exchange, "'"));
  return side;
}

std::optional<std::string> ReadProperties(Members& outer) {
  constexpr std::string_view kKey = "dest-publish-properties";
  const std::string table = outer.Table(kKey, "publish-properties");
  if (table.empty()) return std::nullopt;
  const FieldValue value = FieldValue::Nested(fields::TableView(table));
  Members members(value);
  const auto text = [&](std::string_view name) {
    return members.Name(name) ? members.Find(name).value_or(FieldView()).AsString() : std::nullopt;
  };
  const auto byte = [&](std::string_view name) -> std::optional<uint8_t> {
    const std::optional<uint64_t> number = members.Number(name);
    if (number > UINT8_MAX) members.Refuse(name, "must be at most 255");
    return number;
  };
  const std::string headers = members.Table("headers");
  const message::Properties properties{
      text("content_type"),
      text("content_encoding"),
      headers.empty() ? std::nullopt : std::optional(fields::TableView(headers)),
      byte("delivery_mode"),
      byte("priority"),
      text("correlation_id"),
      text("reply_to"),
      text("expiration"),
      text("message_id"),
      members.Number("timestamp"),
      text("type"),
      text("user_id"),
      text("app_id"),
      text("cluster_id")};
  const absl::Status status = members.Conclude();
  if (status.ok()) return properties.Encode();
  outer.Refuse(kKey, Text("is invalid: ", status.message()));
  return std::nullopt;
}

// As the list of a message's properties.
std::string ReadAmqp10Properties(Members& outer) {
  using message::amqp10::Code;
  constexpr std::string_view kKey = "dest-properties";
  constexpr std::array<std::pair<std::string_view, Code>, message::amqp10::kPropertyCount> kFields{
      {{"message_id", Code::kString8},
       {"user_id", Code::kBinary8},
       {"to", Code::kString8},
       {"subject", Code::kString8},
       {"reply_to", Code::kString8},
       {"correlation_id", Code::kString8},
       {"content_type", Code::kSymbol8},
       {"content_encoding", Code::kSymbol8},
       {"absolute_expiry_time", Code::kTimestamp},
       {"creation_time", Code::kTimestamp},
       {"group_id", Code::kString8},
       {"group_sequence", Code::kUint},
       {"reply_to_group_id", Code::kString8}}};
  const std::string table = outer.Table(kKey);
  if (table.empty()) return "";
  const FieldValue value = FieldValue::Nested(fields::TableView(table));
  Members members(value);
  std::string list;
  message::amqp10::Writer out(list);
  const auto write = [&](std::string_view name, Code code) {
    const std::optional<FieldView> given = members.Find(name);
    if (!given) return out.Null();
    if (code == Code::kTimestamp || code == Code::kUint) {
      const int64_t number = given->AsInteger().value_or(-1);
      if (code == Code::kUint ? number < 0 || number > UINT32_MAX : !message::IsUsualTime(number))
        members.Refuse(name, "must be a whole number that its type can hold");
      return code == Code::kUint ? out.Uint(static_cast<uint32_t>(number))
                                 : out.Fixed(code, static_cast<uint64_t>(number));
    }
    const std::string text = members.Name(name).value_or("");
    if (code == Code::kString8) return out.String(text);
    if (code == Code::kBinary8) return out.Binary(text);
    if (!fields::IsAscii(text)) members.Refuse(name, "must be ASCII");
    out.Symbol(text);
  };
  out.Compound(Code::kList32, [&] {
    for (const auto& [name, code] : kFields) write(name, code);
    return kFields.size();
  });
  if (const absl::Status status = members.Conclude(); !status.ok())
    outer.Refuse(kKey, Text("is invalid: ", status.message()));
  return list;
}

ShovelSettings::Amqp10Changes ReadAmqp10Changes(Members& members) {
  constexpr std::string_view kProperties = "dest-application-properties";
  constexpr std::string_view kAnnotations = "dest-message-annotations";
  ShovelSettings::Amqp10Changes changes{ReadAmqp10Properties(members)};
  const std::string properties = members.Table(kProperties);
  for (const auto& [name, value] : fields::TableView(properties)) {
    if (value.AsTable() || value.AsArray())
      members.Refuse(kProperties, "cannot hold an object or an array");
  }
  const std::string annotations = members.Table(kAnnotations);
  for (const auto& [name, value] : fields::TableView(annotations)) {
    if (!name.starts_with("x-") || !fields::IsAscii(name))
      members.Refuse(kAnnotations, "must have keys of ASCII that begin with x-");
  }
  if (!properties.empty()) message::AppendAsMap(properties, changes.application_properties);
  if (!annotations.empty()) message::AppendAsMap(annotations, changes.annotations);
  return changes;
}

void ReadUpstreamMembers(Members& members, std::string_view name, UpstreamSettings& settings) {
  ReadPace(members, members.Number("prefetch-count"), settings);
  settings.exchange = members.Name("exchange");
  settings.queue = members.Name("queue");
  settings.consumer_tag = members.Name("consumer-tag").value_or(Text("federation-link-", name));
  settings.max_hops =
      static_cast<int64_t>(std::min<uint64_t>(members.Number("max-hops").value_or(1), INT16_MAX));
  settings.trusts_user_id = members.Flag("trust-user-id");
  settings.cleans_up = members.Choice("resource-cleanup-mode", {"default", "never"}) == "default";

  fields::Table arguments;
  if (const uint64_t idle = members.Number("expires").value_or(0))
    arguments.Set("x-expires", FieldValue::Integer(static_cast<int64_t>(idle)));
  if (const auto ttl = members.Number("message-ttl"))
    arguments.Set("x-message-ttl", FieldValue::Integer(static_cast<int64_t>(*ttl)));
  arguments.Set(routing::kPurposeArgument, FieldValue::String("federation"));
  arguments.Set("x-queue-type",
                FieldValue::String(members.Choice("queue-type", {"classic", "quorum"})));
  settings.queue_arguments = arguments.bytes();

  // These make no difference here.
  members.Flag("bind-nowait");
  members.Choice("channel-use-mode", {"multiple", "single"});
  members.Find("ha-policy");
}

absl::Status CheckUpstreamSet(FieldView value) {
  const auto entries = value.AsArray();
  if (!entries) return absl::InvalidArgumentError("it is not an array");
  for (const FieldView entry : *entries) {
    Members members(entry);
    if (!members.Name("upstream")) members.Refuse("upstream", "is missing");
    UpstreamSettings settings;
    ReadUpstreamMembers(members, "", settings);
    if (absl::Status status = members.Conclude(); !status.ok()) return status;
  }
  return absl::OkStatus();
}

std::vector<Address> OwnVhostOf(const LinkDefinition& link) {
  return {Address{.vhost = link.vhost(), .shown = "amqp://"}};
}

template <typename Settings>
absl::StatusOr<std::vector<Address>> AddressesOf(absl::StatusOr<Settings> settings) {
  if (!settings.ok()) return settings.status();
  std::ranges::move(settings->destinations, std::back_inserter(settings->sources));
  return std::move(settings->sources);
}

FieldValue ChangeUris(FieldView value, absl::FunctionRef<std::string(std::string_view)> change) {
  const auto members = value.AsTable();
  if (!members) return FieldValue(value);
  const auto changed = [&](FieldView uri) {
    return uri.AsString() ? FieldValue::String(change(*uri.AsString())) : FieldValue();
  };
  std::string table;
  for (const auto& [name, member] : *members) {
    FieldValue result(member);
    if (const auto list = member.AsArray(); list && name.ends_with("uri")) {
      std::vector<FieldValue> uris;
      for (const FieldView uri : *list) uris.push_back(changed(uri));
      result = FieldValue::Array(uris);
    } else if (name.ends_with("uri")) {
      result = changed(member);
    }
    fields::PutShortString(table, name);
    result.view().AppendTo(table);
  }
  return FieldValue::Nested(fields::TableView(table));
}

}  // namespace

absl::StatusOr<ShovelSettings> ReadShovel(const LinkDefinition& link) {
  Members members(ValueOf(link));
  ShovelSettings settings;
  settings.source = ReadSide(members,
                             {"src-uri", "src-protocol", "src-queue", "src-queue-args",
                              "src-predeclared", "src-exchange", "src-exchange-key", "src-address"},
                             settings.sources);
  settings.destination =
      ReadSide(members,
               {"dest-uri", "dest-protocol", "dest-queue", "dest-queue-args", "dest-predeclared",
                "dest-exchange", "dest-exchange-key", "dest-address"},
               settings.destinations);
  if (!settings.source.queue && !settings.source.exchange && !settings.source.address)
    members.Refuse("src-queue", "or 'src-exchange' must be given");
  // A message of AMQP 1.0 need not name an exchange, and would then go nowhere.
  if (const ShovelSettings::Side& to = settings.destination;
      settings.source.address && !to.address && !to.queue && !to.exchange)
    members.Refuse("dest-queue",
                   "or 'dest-exchange' must be given, since 'src-protocol' is amqp10");
  ReadPace(members, members.Number("src-prefetch-count", "prefetch-count"), settings);
  if (settings.reconnect_delay == Duration(0)) settings.reconnect_delay.reset();
  if (const std::string from = settings.source.address.value_or("");
      settings.awaits_confirms && (from.starts_with("/topic/") || from.starts_with("/exchange/"))) {
    members.Refuse("src-address",
                   "names an exchange, whose messages would be lost at each reconnection. Bind a "
                   "queue and name that, or set 'ack-mode' to on-publish");
  }
  if (!settings.source.address) settings.consumer_arguments = members.Table("src-consumer-args");
  if (settings.destination.address) {
    settings.amqp10_changes = ReadAmqp10Changes(members);
  } else {
    settings.properties = ReadProperties(members);
  }
  settings.adds_trail = members.Flag("dest-add-forward-headers", "add-forward-headers");
  settings.adds_timestamp = members.Flag("dest-add-timestamp-header", "add-timestamp-header");

  const auto end = members.Find("src-delete-after", "delete-after");
  settings.counts_queue = end && end->AsString() == "queue-length";
  if (end && !settings.counts_queue && end->AsString() != "never") {
    if (end->AsString())
      members.Refuse("src-delete-after", "must be never, queue-length or a number");
    settings.count = members.Number("src-delete-after", "delete-after");
  }
  if (settings.counts_queue && settings.source.address)
    members.Refuse("src-delete-after", "cannot be queue-length, since 'src-protocol' is amqp10");
  if (settings.count && members.Name("ack-mode") == "no-ack")
    members.Refuse("src-delete-after", "cannot be a number with no-ack");
  // RabbitMQ's notes to itself.
  members.Find("internal", "internal_owner");
  return Concluded(members, std::move(settings));
}

absl::StatusOr<UpstreamSettings> ReadUpstream(const LinkDefinition& link) {
  Members members(ValueOf(link));
  UpstreamSettings settings;
  settings.sources = members.Addresses("uri", link.vhost());
  settings.destinations = OwnVhostOf(link);
  ReadUpstreamMembers(members, link.name(), settings);
  return Concluded(members, std::move(settings));
}

absl::StatusOr<CarrierSettings> ReadBridge(const LinkDefinition& link) {
  Members members(ValueOf(link));
  CarrierSettings settings{members.Addresses("uri", link.vhost()), OwnVhostOf(link)};
  return Concluded(members, std::move(settings));
}

absl::StatusOr<std::vector<Address>> CheckLink(const LinkDefinition& link) {
  if (link.component() == LinkDefinition::SHOVEL) return AddressesOf(ReadShovel(link));
  if (link.component() == LinkDefinition::UPSTREAM) return AddressesOf(ReadUpstream(link));
  if (link.component() == LinkDefinition::BRIDGE) return AddressesOf(ReadBridge(link));
  if (absl::Status status = CheckUpstreamSet(ValueOf(link)); !status.ok()) return status;
  return std::vector<Address>();
}

bool HasAmqp10End(const LinkDefinition& link) {
  const absl::StatusOr<std::vector<Address>> addresses = CheckLink(link);
  return addresses.ok() && std::ranges::any_of(*addresses, &Address::is_amqp10);
}

FieldView ValueOf(const LinkDefinition& link) {
  ByteReader reader(link.value());
  return FieldView::Read(reader);
}

void SetValue(LinkDefinition& link, FieldView value) {
  std::string encoded;
  value.AppendTo(encoded);
  link.set_value(std::move(encoded));
}

FieldValue WithoutPasswords(FieldView value) { return ChangeUris(value, HidePasswords); }

FieldValue WithStoredPasswords(FieldView value, FieldView stored) {
  std::vector<std::string> known;
  ChangeUris(stored, [&](std::string_view uri) { return known.emplace_back(uri); });
  return ChangeUris(value, [&](std::string_view uri) {
    const auto found = std::ranges::find(known, uri, HidePasswords);
    return found == known.end() ? std::string(uri) : *found;
  });
}

}  // namespace quorate::links
