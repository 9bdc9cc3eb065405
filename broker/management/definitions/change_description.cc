#include "broker/management/definitions/change_description.h"

#include "absl/strings/str_join.h"
#include "broker/catalog/topology/link_table.h"
#include "broker/fields/strings.h"
#include "broker/management/json/json_writer.h"

namespace quorate::management {
namespace {

ImportReport::Change Named(const std::string& vhost, const std::string& name,
                           std::string_view detail = "") {
  return {.vhost = vhost, .name = name, .detail = std::string(fields::FitShortString(detail))};
}

std::string TableText(const std::string& table) {
  JsonWriter out;
  out.Value(fields::TableView(table));
  return table.empty() ? "" : std::move(out).Finish();
}

}  // namespace

ImportReport::Change DescribeChange(const proto::TopologyCommand& command) {
  using Command = proto::TopologyCommand;
  switch (command.kind_case()) {
    case Command::kPutUser:
      return Named("", command.put_user().name(),
                   Text("tags [", absl::StrJoin(command.put_user().tags(), ", "), "]"));
    case Command::kPutPermission: {
      const proto::PermissionDefinition& given = command.put_permission();
      return Named(given.vhost(), given.user(),
                   Text("configure '", given.configure(), "', write '", given.write(), "', read '",
                        given.read(), "'"));
    }
    case Command::kPutTopicPermission: {
      const proto::TopicPermissionDefinition& given = command.put_topic_permission();
      return Named(given.vhost(), given.user(),
                   Text("on '", given.exchange(), "', write '", given.write(), "', read '",
                        given.read(), "'"));
    }
    case Command::kPutGlobalParameter:
      return Named("", command.put_global_parameter().name());
    case Command::kPutLink:
      return Named(command.put_link().vhost(), command.put_link().name(),
                   catalog::NameOf(command.put_link().component()));
    case Command::kSetLimit:
      return Named(command.set_limit().vhost(), command.set_limit().user(),
                   Text(command.set_limit().name(), " ", command.set_limit().value()));
    case Command::kPutPolicy:
      return Named(command.put_policy().vhost(), command.put_policy().name(),
                   Text("'", command.put_policy().pattern(), "' ",
                        TableText(command.put_policy().definition())));
    case Command::kDeclareExchange:
      return Named(command.declare_exchange().vhost(), command.declare_exchange().name(),
                   command.declare_exchange().type());
    case Command::kDeclareQueue:
      return Named(command.declare_queue().vhost(), command.declare_queue().name(),
                   TableText(command.declare_queue().arguments()));
    case Command::kBind:
      return Named(
          command.bind().vhost(), command.bind().destination(),
          Text("from '", command.bind().source(), "' with '", command.bind().routing_key(), "'"));
    case Command::kProtectVhost:
      return Named(
          "", command.protect_vhost().vhost(),
          command.protect_vhost().from_deletion() ? "protected from deletion" : "not protected");
    default:
      return Named("", command.put_vhost().name(), command.put_vhost().description());
  }
}

}  // namespace quorate::management
