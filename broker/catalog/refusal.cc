#include "broker/catalog/refusal.h"

#include "base/log.h"

namespace quorate::catalog {

using amqp::ReplyCode;

std::string Resource::ToText() const { return Text(kind, " '", name, "' in vhost '", vhost, "'"); }

amqp::Error NotFound(const Resource& resource) {
  return {ReplyCode::kNotFound, Text("no ", resource.ToText())};
}

amqp::Error NoVhost(std::string_view name) {
  return {ReplyCode::kNotFound, Text("no vhost '", name, "'")};
}

amqp::Error Locked(const Resource& queue) {
  return {ReplyCode::kResourceLocked,
          Text("cannot obtain exclusive access to locked ", queue.ToText(),
               ". It could be originally declared on another connection or the exclusive property "
               "value does not match that of the original declaration.")};
}

amqp::Error ReservedName(const Resource& resource) {
  return {ReplyCode::kAccessRefused,
          Text(resource.kind, " name '", resource.name, "' contains reserved prefix 'amq.*'")};
}

amqp::Error DefaultExchangeRefused() {
  return {ReplyCode::kAccessRefused, "operation not permitted on the default exchange"};
}

amqp::Error PreconditionFailed(std::string_view detail) {
  return {ReplyCode::kPreconditionFailed, detail};
}

amqp::Error InvalidArgument(const Resource& resource, std::string_view argument,
                            std::string_view reason) {
  return PreconditionFailed(
      Text("invalid arg '", argument, "' for ", resource.ToText(), ": ", reason));
}

amqp::Error Inequivalent(const Resource& resource, std::string_view argument,
                         std::string_view received, std::string_view current) {
  return PreconditionFailed(Text("inequivalent arg '", argument, "' for ", resource.ToText(),
                                 ": received ", received, " but current is ", current));
}

}  // namespace quorate::catalog
