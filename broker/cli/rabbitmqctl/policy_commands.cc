#include <array>

#include "broker/cli/rabbitmqctl/rows.h"

namespace quorate::cli::rabbitmqctl {
namespace {

constexpr char kNoParameter[] = "Parameter does not exist";

constexpr const char* PoliciesOf(bool is_operator) {
  return is_operator ? "operator-policies" : "policies";
}

template <bool kIsOperator>
void SetPolicy(Request& request) {
  const std::vector<std::string>& words = request.words;
  const std::string priority = request.Option("priority", "0");
  request.Announce("Setting ", kIsOperator ? "operator policy override " : "policy ",
                   Quoted(words[0]), " for pattern ", Quoted(words[1]), " to ", Quoted(words[2]),
                   " with priority ", Quoted(priority), " for vhost ", Quoted(request.vhost()),
                   " ...");
  request.Ask("PUT", Path(PoliciesOf(kIsOperator), {request.vhost(), words[0]}),
              {{"pattern", words[1]},
               {"definition", ParseArgument(words[2])},
               {"priority", priority},
               {"apply-to", request.Option("apply-to", "all")}});
}

template <bool kIsOperator>
void ClearPolicy(Request& request) {
  request.Announce("Clearing ", kIsOperator ? "operator " : "", "policy ", Quoted(request.words[0]),
                   " on vhost ", Quoted(request.vhost()), " ...");
  if (!request.Try("DELETE", Path(PoliciesOf(kIsOperator), {request.vhost(), request.words[0]})))
    Fail(kUnavailable, kNoParameter);
}

template <bool kIsOperator>
void ListPolicies(Request& request) {
  request.Announce("Listing ", kIsOperator ? "operator policy overrides" : "policies",
                   " for vhost ", Quoted(request.vhost()), " ...");
  Json policies = request.Get(Path(PoliciesOf(kIsOperator), {request.vhost()}));
  for (Json& policy : policies) policy["definition"] = CompactText(policy.at("definition"));
  PrintRows(request, policies, {"vhost", "name", "pattern", "apply-to", "definition", "priority"});
}

void SetParameter(Request& request) {
  const std::vector<std::string>& words = request.words;
  request.Announce("Setting runtime parameter ", Quoted(words[1]), " for component ",
                   Quoted(words[0]), " to ", Quoted(WithoutSecrets(words[2])), " in vhost ",
                   Quoted(request.vhost()), " ...");
  request.Ask("PUT", Path("parameters", {words[0], request.vhost(), words[1]}),
              {{"value", ParseArgument(words[2])}});
}

void ClearParameter(Request& request) {
  const std::vector<std::string>& words = request.words;
  request.Announce("Clearing runtime parameter ", Quoted(words[1]), " for component ",
                   Quoted(words[0]), " on vhost ", Quoted(request.vhost()), " ...");
  if (!request.Try("DELETE", Path("parameters", {words[0], request.vhost(), words[1]})))
    Fail(kUnavailable, kNoParameter);
}

void PrintParameters(const Request& request, Json parameters, const Columns& columns) {
  for (Json& parameter : parameters) parameter["value"] = CompactText(parameter.at("value"));
  PrintRows(request, parameters, columns);
}

void ListParameters(Request& request) {
  request.Announce("Listing runtime parameters for vhost ", Quoted(request.vhost()), " ...");
  Json parameters = Json::array();
  for (const char* component :
       {"federation-upstream", "federation-upstream-set", "shovel", "vhost-limits"}) {
    for (const Json& parameter : request.Get(Path("parameters", {component, request.vhost()})))
      parameters.push_back(parameter);
  }
  PrintParameters(request, std::move(parameters), {"component", "name", "value"});
}

void SetGlobalParameter(Request& request) {
  request.Announce("Setting global runtime parameter ", Quoted(request.words[0]), " to ",
                   Quoted(request.words[1]), " ...");
  request.Ask("PUT", Path("global-parameters", {request.words[0]}),
              {{"value", ParseArgument(request.words[1])}});
}

void ClearGlobalParameter(Request& request) {
  request.Announce("Clearing global runtime parameter ", Quoted(request.words[0]), " ...");
  if (!request.Try("DELETE", Path("global-parameters", {request.words[0]})))
    Fail(kUnavailable, kNoParameter);
}

void ListGlobalParameters(Request& request) {
  request.Announce("Listing global runtime parameters ...");
  PrintParameters(request, request.Get(Path("global-parameters")), {"name", "value"});
}

void SetClusterName(Request& request) {
  request.Announce("Setting cluster name to ", request.words[0], " ...");
  request.Ask("PUT", Path("cluster-name"), {{"name", request.words[0]}});
}

constexpr auto kPolicyCommands = std::to_array<Command>({
    {"set_policy", "NAME PATTERN JSON", SetPolicy<false>},
    {"clear_policy", "NAME", ClearPolicy<false>},
    {"list_policies", "", ListPolicies<false>},
    {"set_operator_policy", "NAME PATTERN JSON", SetPolicy<true>},
    {"clear_operator_policy", "NAME", ClearPolicy<true>},
    {"list_operator_policies", "", ListPolicies<true>},
    {"set_parameter", "COMPONENT NAME JSON", SetParameter},
    {"clear_parameter", "COMPONENT NAME", ClearParameter},
    {"list_parameters", "", ListParameters},
    {"set_global_parameter", "NAME JSON", SetGlobalParameter},
    {"clear_global_parameter", "NAME", ClearGlobalParameter},
    {"list_global_parameters", "", ListGlobalParameters},
    {"set_cluster_name", "NAME", SetClusterName},
});

}  // namespace

std::span<const Command> PolicyCommands() { return kPolicyCommands; }

}  // namespace quorate::cli::rabbitmqctl
