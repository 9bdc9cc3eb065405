#include <array>
#include <map>
#include <utility>

#include "base/log.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/monitoring/figures.h"
#include "broker/management/routes/routes.h"
#include "broker/management/routes/row_list.h"

namespace quorate::management {
namespace {

// By virtual host and name: what was PUBLISHED to it, and DELIVERED by it to queues.
using ExchangeTraffic = std::map<std::pair<std::string, std::string>, Figures>;

proto::SurveyQuestion AboutExchanges() {
  proto::SurveyQuestion question;
  question.mutable_clients()->set_with_exchanges(true);
  return question;
}

void LearnTraffic(const std::shared_ptr<ExchangeTraffic>& traffic, const ClusterView& view) {
  for (const ClusterView::Member& member : view.members()) {
    if (!member.answer) continue;
    for (const proto::ExchangeTotals& totals : member.answer->exchanges()) {
      Figures& sum = (*traffic)[{totals.vhost(), totals.name()}];
      Add(sum, Figures::PUBLISHED, totals.received(), totals.received_rate());
      Add(sum, Figures::DELIVERED, totals.routed(), totals.routed_rate());
    }
  }
}

bool WantsTraffic(const Call& call) {
  return call.listing().Shows("message_stats") && !call.target().Flag("disable_stats");
}

Row RowOf(const catalog::Exchange& exchange, std::shared_ptr<const ExchangeTraffic> traffic) {
  return {exchange.name, [vhost = std::string(exchange.vhost), exchange,
                          traffic = std::move(traffic)](JsonWriter& out) {
            WriteExchange(out, exchange);
            out.Member("vhost", vhost);
            if (!exchange.policies.policy.empty()) out.Member("policy", exchange.policies.policy);
            const auto found = traffic->find({vhost, exchange.name});
            if (found == traffic->end()) return;
            out.Member("message_stats", [&] {
              WriteWithRate(out, "publish_in", found->second, {Figures::PUBLISHED});
              WriteWithRate(out, "publish_out", found->second, {Figures::DELIVERED});
            });
          }};
}

Outcome ListExchanges(Call& call) {
  const auto traffic = std::make_shared<ExchangeTraffic>();
  RowList rows(call);
  for (const catalog::Vhost* vhost : call.Scope()) {
    for (const auto* exchange : call.topology().Exchanges(vhost->name)) {
      rows.Add(exchange->name, exchange->arguments.size(),
               [&] { return RowOf(*exchange, traffic); });
    }
  }
  if (!WantsTraffic(call)) return std::move(rows).Answer();
  return std::move(rows).Answer(AboutExchanges(), std::bind_front(LearnTraffic, traffic));
}

Outcome ShowExchange(Call& call) {
  const auto* exchange = call.topology().FindExchange(call.vhost(), ExchangeName(call["name"]));
  if (exchange == nullptr) return NoSuchObject();
  const auto traffic = std::make_shared<ExchangeTraffic>();
  Row row = RowOf(*exchange, traffic);
  if (!WantsTraffic(call)) return call.Show(row.write_members);
  return call.Survey(AboutExchanges(),
                     [&call, traffic, row = std::move(row)](const ClusterView& view) {
                       LearnTraffic(traffic, view);
                       return call.listing().RenderOne(row.write_members);
                     });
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
    Paged({"GET", "exchanges", Role::kManagement, ListExchanges}),
    Paged({"GET", "exchanges/{vhost}", Role::kManagement, ListExchanges}),
    InTurn({"GET", "exchanges/{vhost}/{name}", Role::kManagement, ShowExchange}),
    {"PUT", "exchanges/{vhost}/{name}", Role::kManagement, PutExchange},
    {"DELETE", "exchanges/{vhost}/{name}", Role::kManagement, DeleteExchange},
});

}  // namespace

std::span<const Route> ExchangeRoutes() { return kExchangeRoutes; }

}  // namespace quorate::management
