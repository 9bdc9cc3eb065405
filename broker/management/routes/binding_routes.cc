#include <xxhash.h>

#include <algorithm>
#include <array>
#include <utility>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

using catalog::Binding;

constexpr size_t kArgumentsSuffixSize = 17;

// Empty for none, and otherwise a tilde and a hash.
std::string ArgumentsSuffix(std::string_view canonical_arguments) {
  if (canonical_arguments.empty()) return "";
  const uint64_t hash = XXH3_64bits(canonical_arguments.data(), canonical_arguments.size());
  return Text("~", absl::Hex(hash, absl::kZeroPad16));
}

// Tells the bindings between two ends apart. Without arguments or spaces it is as in RabbitMQ.
std::string PropertiesKey(std::string_view routing_key, std::string_view canonical_arguments) {
  const std::string key = absl::StrReplaceAll(PercentEncode(routing_key), {{"~", "%7E"}}) +
                          ArgumentsSuffix(canonical_arguments);
  return key.empty() ? "~" : key;
}

// What a properties key in a path means, whether it was escaped again for the path or not. As in
// RabbitMQ, whatever still looks like an escape is one, whichever bindings exist: otherwise a
// repeated DELETE would go on to another binding.
class KeyInPath {
 public:
  explicit KeyInPath(std::string_view segment) {
    const size_t tilde = segment.rfind('~');
    if (segment == "~") {
      segment = "";
    } else if (tilde != std::string_view::npos && segment.size() - tilde == kArgumentsSuffixSize &&
               std::ranges::all_of(segment.substr(tilde + 1), absl::ascii_isxdigit)) {
      suffix_ = segment.substr(tilde);
      segment = segment.substr(0, tilde);
    }
    key_ = PercentDecode(segment, /*plus_is_space=*/false).value_or(std::string(segment));
    spaced_key_ = PercentDecode(segment, /*plus_is_space=*/true).value_or(key_);
  }

  bool MayMean(const Binding& binding) const {
    return (binding.routing_key == key_ || binding.routing_key == spaced_key_) &&
           ArgumentsSuffix(binding.arguments) == suffix_;
  }

 private:
  std::string key_;
  // RabbitMQ writes a space as a plus sign.
  std::string spaced_key_;
  std::string suffix_;
};

proto::BindingDefinition Copy(const Binding& binding) {
  proto::BindingDefinition copy;
  copy.set_vhost(std::string(binding.vhost));
  copy.set_source(std::string(binding.source));
  copy.set_destination(std::string(binding.destination));
  copy.set_to_exchange(binding.to_exchange);
  copy.set_routing_key(std::string(binding.routing_key));
  copy.set_arguments(std::string(binding.arguments));
  return copy;
}

Row RowOf(const Binding& binding) {
  return {std::string(binding.destination), [copy = Copy(binding)](JsonWriter& out) {
            out.Member("vhost", copy.vhost());
            WriteBinding(out, {copy.vhost(), copy.source(), copy.destination(), copy.to_exchange(),
                               copy.routing_key(), copy.arguments()});
            out.Member("properties_key", PropertiesKey(copy.routing_key(), copy.arguments()));
          }};
}

// The one from the default exchange, which the catalog does not keep.
Binding ImplicitBinding(const catalog::Queue& queue) {
  return {.vhost = queue.vhost, .destination = queue.name, .routing_key = queue.name};
}

// Each of these gives nothing if the path names what does not exist.
using Found = std::optional<std::vector<Binding>>;

Found FindInScope(const Call& call) {
  std::vector<Binding> found;
  for (const catalog::Vhost* vhost : call.Scope()) {
    if (call.target().Parameter("implicit") != "false") {
      for (const auto* queue : call.topology().Queues(vhost->name))
        found.push_back(ImplicitBinding(*queue));
    }
    std::ranges::copy(call.topology().Bindings(vhost->name), std::back_inserter(found));
  }
  return found;
}

Found FindFromSource(const Call& call) {
  const auto* source = call.topology().FindExchange(call.vhost(), ExchangeName(call["source"]));
  if (source == nullptr) return std::nullopt;
  std::vector<Binding> found = call.topology().BindingsFrom(*source);
  if (!source->name.empty()) return found;
  for (const auto* queue : call.topology().Queues(call.vhost()))
    found.push_back(ImplicitBinding(*queue));
  return found;
}

// To the {queue} or the {exchange}, and from the {source} if the path has one.
Found FindToDestination(const Call& call) {
  const catalog::Topology& topology = call.topology();
  std::vector<Binding> found;
  if (const std::string* name = call.Find("queue")) {
    const catalog::Queue* queue = topology.FindQueue(call.vhost(), *name);
    if (queue == nullptr) return std::nullopt;
    found = topology.BindingsTo(*queue);
    found.insert(found.begin(), ImplicitBinding(*queue));
  } else {
    const auto* exchange = topology.FindExchange(call.vhost(), ExchangeName(call["exchange"]));
    if (exchange == nullptr) return std::nullopt;
    found = topology.BindingsTo(*exchange);
  }
  if (const std::string* segment = call.Find("source")) {
    const std::string source = ExchangeName(*segment);
    if (topology.FindExchange(call.vhost(), source) == nullptr) return std::nullopt;
    std::erase_if(found, [&](const Binding& binding) { return binding.source != source; });
  }
  return found;
}

// The binding, or the answer if there is not exactly one.
std::variant<Binding, HttpResponse> FindByKey(const Call& call) {
  std::vector<Binding> found = FindToDestination(call).value_or(std::vector<Binding>());
  const KeyInPath key(call["key"]);
  std::erase_if(found, [&](const Binding& binding) { return !key.MayMean(binding); });
  if (found.empty()) return NoSuchObject();
  if (found.size() == 1) return found.front();
  return BadRequest(Text("the key could mean '", found[0].routing_key, "' or '",
                         found[1].routing_key, "'; write a space as %20, and a plus as %252B"));
}

template <Found (*kFind)(const Call&)>
Outcome ListBindings(Call& call) {
  const Found found = kFind(call);
  if (!found) return NoSuchObject();
  std::vector<Row> rows;
  rows.reserve(found->size());
  for (const Binding& binding : *found) rows.push_back(RowOf(binding));
  return call.List(std::move(rows));
}

Outcome ShowBinding(Call& call) {
  const auto found = FindByKey(call);
  if (const auto* answer = std::get_if<HttpResponse>(&found)) return *answer;
  return call.Show(RowOf(std::get<Binding>(found)).write_members);
}

Outcome Bind(Call& call) {
  proto::BindingDefinition binding = ReadBinding(call.body());
  if (!call.body().status().ok()) return BadRequest(call.body().status());
  const std::string* queue = call.Find("queue");
  binding.set_source(ExchangeName(call["source"]));
  binding.set_destination(queue != nullptr ? *queue : ExchangeName(call["exchange"]));
  binding.set_to_exchange(queue == nullptr);

  const std::string key =
      PropertiesKey(binding.routing_key(), fields::TableView(binding.arguments()).Canonical());
  HttpResponse created = Done(/*created=*/true);
  created.headers.emplace_back("Location",
                               Text(PercentEncode(binding.destination()), "/", PercentEncode(key)));
  call.OpenSession().Bind(std::move(binding),
                          [held = call.shared_from_this(),
                           created = std::move(created)](const catalog::AdminResult& result) {
                            held->Answer(result.error ? Refused(*result.error) : created);
                          });
  return kLater;
}

Outcome Unbind(Call& call) {
  const auto found = FindByKey(call);
  if (const auto* answer = std::get_if<HttpResponse>(&found)) return *answer;
  proto::BindingDefinition binding = Copy(std::get<Binding>(found));
  call.OpenSession().Unbind(std::move(binding), call.AnswerWhenDone(Call::Change::kOther));
  return kLater;
}

constexpr auto kBindingRoutes = std::to_array<Route>({
    {"GET", "bindings", Role::kManagement, ListBindings<FindInScope>},
    {"GET", "bindings/{vhost}", Role::kManagement, ListBindings<FindInScope>},
    {"GET", "exchanges/{vhost}/{source}/bindings/source", Role::kManagement,
     ListBindings<FindFromSource>},
    {"GET", "exchanges/{vhost}/{exchange}/bindings/destination", Role::kManagement,
     ListBindings<FindToDestination>},
    {"GET", "queues/{vhost}/{queue}/bindings", Role::kManagement, ListBindings<FindToDestination>},
    {"GET", "bindings/{vhost}/e/{source}/q/{queue}", Role::kManagement,
     ListBindings<FindToDestination>},
    {"POST", "bindings/{vhost}/e/{source}/q/{queue}", Role::kManagement, Bind},
    {"GET", "bindings/{vhost}/e/{source}/q/{queue}/{key}", Role::kManagement, ShowBinding},
    {"DELETE", "bindings/{vhost}/e/{source}/q/{queue}/{key}", Role::kManagement, Unbind},
    {"GET", "bindings/{vhost}/e/{source}/e/{exchange}", Role::kManagement,
     ListBindings<FindToDestination>},
    {"POST", "bindings/{vhost}/e/{source}/e/{exchange}", Role::kManagement, Bind},
    {"GET", "bindings/{vhost}/e/{source}/e/{exchange}/{key}", Role::kManagement, ShowBinding},
    {"DELETE", "bindings/{vhost}/e/{source}/e/{exchange}/{key}", Role::kManagement, Unbind},
});

}  // namespace

std::span<const Route> BindingRoutes() { return kBindingRoutes; }

}  // namespace quorate::management
