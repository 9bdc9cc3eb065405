#include "broker/cli/commands/link_commands.h"

#include <iostream>

#include "base/log.h"
#include "broker/cli/commands/answers.h"
#include "broker/cli/commands/table.h"
#include "broker/management/http/target.h"

namespace quorate::cli {

absl::Status ListLinks(const Invocation& call) {
  return WithAnswer(call, call.api.Ask("GET", PathIn(call, "links")), [&](const Json& links) {
    if (call.as_json) return PrintJson(links);
    std::vector<Row> rows = {
        {"VHOST", "TYPE", "NAME", "FEDERATES", "STATE", "NODE", "MOVED", "LAG", "LAST ERROR"}};
    for (const Json& link : links) {
      Row& row = rows.emplace_back();
      for (const char* pointer : {"/vhost", "/type", "/name", "/downstream", "/state", "/node",
                                  "/moved", "/lag", "/error"})
        row.push_back(Cell(link, pointer));
    }
    return Print(FormatTable(rows));
  });
}

absl::Status SetPaused(const Invocation& call, const std::optional<std::string>& name,
                       bool pauses) {
  using management::PercentEncode;
  const std::optional<std::string> only = name ? call.vhost.value_or("/") : call.vhost;
  // Whoever may start a link need not be allowed to monitor.
  return WithAnswer(call, call.api.Ask("GET", "/api/parameters"), [&](const Json& parameters) {
    bool has_found = false;
    for (const Json& link : parameters) {
      const std::string component = link.at("component");
      const std::string vhost = link.at("vhost");
      const std::string own_name = link.at("name");
      if ((component != "shovel" && component != "federation-upstream") ||
          only.value_or(vhost) != vhost || name.value_or(own_name) != own_name)
        continue;
      has_found = true;
      const auto done =
          call.api.Ask("POST", Text("/api/links/", PercentEncode(vhost), "/", component, "/",
                                    PercentEncode(own_name), pauses ? "/pause" : "/start"));
      if (!done.ok()) return done.status();
      std::cout << Printable(Text(pauses ? "Paused " : "Started ", component, " '", own_name,
                                  "' in virtual host '", vhost, "'."))
                << "\n";
    }
    if (has_found) return absl::OkStatus();
    return name ? NoSuch(call, "shovel or upstream", *name)
                : Print("There is no shovel or upstream.\n");
  });
}

}  // namespace quorate::cli
