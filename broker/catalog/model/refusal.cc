#include "broker/catalog/model/refusal.h"

#include <algorithm>
#include <array>

#include "absl/strings/strip.h"
#include "base/log.h"

namespace quorate::catalog {
namespace {

// A result is replicated state, so every release must write a kind the same way.
struct StoredKind {
  Error::Kind kind;
  uint32_t code;
  std::string_view prefix;
};

// The kinds that the catalog gives. The last stands for any other.
constexpr auto kStoredKinds = std::to_array<StoredKind>({
    {Error::Kind::kAccessRefused, 403, "ACCESS_REFUSED - "},
    {Error::Kind::kNotFound, 404, "NOT_FOUND - "},
    {Error::Kind::kLocked, 405, "RESOURCE_LOCKED - "},
    {Error::Kind::kPreconditionFailed, 406, "PRECONDITION_FAILED - "},
    {Error::Kind::kNotImplemented, 540, "NOT_IMPLEMENTED - "},
    {Error::Kind::kInternal, 541, "INTERNAL_ERROR - "},
});

template <typename Key>
const StoredKind& FindStoredKind(Key StoredKind::*field, Key key) {
  return *std::ranges::find(kStoredKinds.begin(), kStoredKinds.end() - 1, key, field);
}

}  // namespace

proto::TopologyResult Refused(const Error& error) {
  const StoredKind& stored = FindStoredKind(&StoredKind::kind, error.kind);
  proto::TopologyResult result;
  result.set_code(stored.code);
  result.set_text(std::string(fields::FitShortString(Text(stored.prefix, error.text))));
  return result;
}

Refusal RefusalIn(const proto::TopologyResult& result) {
  if (result.code() == 0) return std::nullopt;
  const StoredKind& stored = FindStoredKind(&StoredKind::code, result.code());
  return Error{stored.kind, std::string(absl::StripPrefix(result.text(), ToAbsl(stored.prefix)))};
}

std::string Resource::ToText() const { return Text(kind, " '", name, "' in vhost '", vhost, "'"); }

Error NotFound(const Resource& resource) {
  return {Error::Kind::kNotFound, Text("no ", resource.ToText())};
}

Error NoVhost(std::string_view name) {
  return {Error::Kind::kNotFound, Text("no vhost '", name, "'")};
}

Error Locked(const Resource& queue) {
  return {Error::Kind::kLocked,
          Text("cannot obtain exclusive access to locked ", queue.ToText(),
               ". It could be originally declared on another connection or the exclusive property "
               "value does not match that of the original declaration.")};
}

Error ReservedName(const Resource& resource) {
  return {Error::Kind::kAccessRefused,
          Text(resource.kind, " name '", resource.name, "' contains reserved prefix 'amq.*'")};
}

Error NotForStreams(std::string_view request, const Resource& stream) {
  return {Error::Kind::kNotImplemented,
          Text(request, " not supported by stream queues ", stream.ToText())};
}

Error DefaultExchangeRefused() {
  return {Error::Kind::kAccessRefused, "operation not permitted on the default exchange"};
}

Error InvalidArgument(const Resource& resource, std::string_view argument,
                      std::string_view reason) {
  return PreconditionFailed(
      Text("invalid arg '", argument, "' for ", resource.ToText(), ": ", reason));
}

Error Inequivalent(const Resource& resource, std::string_view argument, std::string_view received,
                   std::string_view current) {
  return PreconditionFailed(Text("inequivalent arg '", argument, "' for ", resource.ToText(),
                                 ": received ", received, " but current is ", current));
}

}  // namespace quorate::catalog
