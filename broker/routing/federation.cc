#include "broker/routing/federation.h"

namespace quorate::routing {

bool HasVisited(fields::ArrayView trail, Site site) {
  for (const fields::FieldView stop : trail) {
    const fields::TableView table = stop.AsTable().value_or(fields::TableView());
    const auto text = [&](std::string_view name) {
      return table.Find(name).value_or(fields::FieldView()).AsString();
    };
    if (text("cluster-name") == site.cluster && text("vhost") == site.vhost) return true;
  }
  return false;
}

bool MayTravel(fields::TableView headers, int64_t max_hops, Site site) {
  const auto trail = headers.Find(kReceivedFromHeader).value_or(fields::FieldView()).AsArray();
  if (!trail) return true;
  int64_t hops = 0;
  for (auto stop = trail->begin(); stop != trail->end(); ++stop) ++hops;
  return hops < max_hops && !HasVisited(*trail, site);
}

}  // namespace quorate::routing
