#include "broker/cli/rabbitmqctl/limits.h"

#include "broker/cli/rabbitmqctl/rows.h"

namespace quorate::cli::rabbitmqctl {

Json LimitsOf(Request& request, const std::string& kind, const std::string& name) {
  const Json found = request.Get(Path(kind + "-limits", {name}));
  return found.empty() ? Json::object() : found.front().at("value");
}

void ReplaceLimits(Request& request, const std::string& kind, const std::string& name,
                   const Json& wanted) {
  if (!wanted.is_object())
    Fail(kUnavailable, R"(Limits are a JSON object, such as {"max-connections": 100})");
  const Json current = LimitsOf(request, kind, name);
  for (const auto& [limit, value] : wanted.items())
    request.Ask("PUT", Path(kind + "-limits", {name, limit}), {{"value", value}});
  for (const auto& [limit, value] : current.items()) {
    if (!wanted.contains(limit)) request.Ask("DELETE", Path(kind + "-limits", {name, limit}));
  }
}

void ListAllLimits(Request& request, const std::string& kind) {
  request.Announce("Listing limits for all ", kind, "s ...");
  Json rows = request.Get(Path(kind + "-limits"));
  for (Json& row : rows) row["limits"] = CompactText(row.at("value"));
  PrintRows(request, rows, {kind, "limits"});
}

void PrintLimits(Request& request, const std::string& text) {
  Request::Write(request.as_json() ? Json({{"node", request.Get(Path("node")).at("name")},
                                           {"result", "ok"},
                                           {"value", text}})
                                         .dump()
                                   : text);
}

}  // namespace quorate::cli::rabbitmqctl
