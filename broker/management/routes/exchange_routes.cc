#include <array>
#include <utility>

#include "base/log.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/routes/routes.h"
#include "broker/management/routes/row_list.h"

namespace quorate::management {
namespace {

Row RowOf(const catalog::Exchange& exchange) {
  return {exchange.name, [vhost = std::string(exchange.vhost), exchange](JsonWriter& out) {
            WriteExchange(out, exchange);
            out.Member("vhost", vhost);
            if (!exchange.policies.policy.empty()) out.Member("policy", exchange.policies.policy);
          }};
}

Outcome ListExchanges(Call& call) {
  RowList rows(call);
  for (const catalog::Vhost* vhost : call.Scope()) {
    for (const auto* exchange : call.topology().Exchanges(vhost->name)) {
      rows.Add(exchange->name, exchange->arguments.size(), [&] { return RowOf(*exchange); });
    }
  }
  return std::move(rows).Answer();
}

Outcome ShowExchange(Call& call) {
  const auto* exchange = call.topology().FindExchange(call.vhost(), ExchangeName(call["name"]));
  if (exchange == nullptr) return NoSuchObject();
  return call.Show(RowOf(*exchange).write_members);
}

Outcome PutExchange(Call& call) {
  proto::ExchangeDefinition exchange = ReadExchange(call.body());
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  exchange.set_name(ExchangeName(call["name"]));
  call.OpenSession().DeclareExchange(std::move(exchange), /*passive=*/false,
                                     call.AnswerWhenDone(Call::Change::kPut));
  return kLater;
}

Outcome DeleteExchange(Call& call) {
  const std::string name = ExchangeName(call["name"]);
  if (call.topology().FindExchange(call.vhost(), name) == nullptr) return NoSuchObject();
  call.OpenSession().DeleteExchange(name, call.target().Flag("if-unused"),
                                    call.AnswerWhenDone(Call::Change::kOther));
  return kLater;
}

constexpr auto kExchangeRoutes = std::to_array<Route>({
    InTurn({"GET", "exchanges", Role::kManagement, ListExchanges}),
    InTurn({"GET", "exchanges/{vhost}", Role::kManagement, ListExchanges}),
    {"GET", "exchanges/{vhost}/{name}", Role::kManagement, ShowExchange},
    {"PUT", "exchanges/{vhost}/{name}", Role::kManagement, PutExchange},
    {"DELETE", "exchanges/{vhost}/{name}", Role::kManagement, DeleteExchange},
});

}  // namespace

std::span<const Route> ExchangeRoutes() { return kExchangeRoutes; }

}  // namespace quorate::management
