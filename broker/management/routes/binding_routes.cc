#include <xxhash.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "broker/catalog/topology/topology_listing.h"
#include "broker/management/http/slices.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/routes/routes.h"
#include "broker/management/routes/row_list.h"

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

  // One or two.
  std::set<std::string_view> RoutingKeys() const { return {key_, spaced_key_}; }
  bool HasArgumentsOf(const Binding& binding) const {
    return ArgumentsSuffix(binding.arguments) == suffix_;
  }

 private:
  std::string key_;
  // RabbitMQ writes a space as a plus sign.
  std::string spaced_key_;
  std::string suffix_;
};

// A binding in one allocation, since lists have hundreds of thousands.
class PackedBinding {
 public:
  explicit PackedBinding(const Binding& binding)
      : text_(absl::StrCat(ToAbsl(binding.vhost), ToAbsl(binding.source),
                           ToAbsl(binding.destination), ToAbsl(binding.routing_key),
                           ToAbsl(binding.arguments))),
        sizes_{SizeOf(binding.vhost), SizeOf(binding.source), SizeOf(binding.destination),
               SizeOf(binding.routing_key)},
        to_exchange_(binding.to_exchange) {}

  Binding view() const {
    std::string_view rest = text_;
    const auto take = [&](size_t size) {
      return std::exchange(rest, rest.substr(size)).substr(0, size);
    };
    return {take(sizes_[0]), take(sizes_[1]), take(sizes_[2]), to_exchange_, take(sizes_[3]), rest};
  }

 private:
  static uint16_t SizeOf(std::string_view name) { return static_cast<uint16_t>(name.size()); }

  std::string text_;
  std::array<uint16_t, 4> sizes_;
  bool to_exchange_;
};

Row RowOf(const Binding& binding) {
  return {std::string(binding.destination), [copy = PackedBinding(binding)](JsonWriter& out) {
            const Binding shown = copy.view();
            out.Member("vhost", shown.vhost);
            WriteBinding(out, shown);
            out.Member("properties_key", PropertiesKey(shown.routing_key, shown.arguments));
          }};
}

void AddBinding(RowList& rows, const Binding& binding) {
  rows.Add(binding.destination, binding.routing_key.size() + binding.arguments.size(),
           [&] { return RowOf(binding); });
}

// The one from the default exchange, which the catalog does not keep.
Binding ImplicitBinding(const catalog::Queue& queue) {
  return {.vhost = queue.vhost(), .destination = queue.name, .routing_key = queue.name};
}

// The bindings from the {source}, or from all exchanges in the scope, a few at a time.
class BindingWalk {
 public:
  explicit BindingWalk(Call& call) : call_(call), rows_(call) {
    for (const catalog::Vhost* vhost : call.Scope()) vhosts_.push_back(vhost->name);
    if (const std::string* segment = call.Find("source")) source_ = ExchangeName(*segment);
    has_implicit_ = source_ ? source_->empty() : call.target().Parameter("implicit") != "false";
  }

  // Returns false once it has answered.
  bool operator()() {
    const catalog::Topology& topology = call_.topology();
    if (!implicit_.empty()) {
      const catalog::Queue* queue = topology.FindQueue(implicit_.back());
      implicit_.pop_back();
      if (queue != nullptr && !queue->hidden()) AddBinding(rows_, ImplicitBinding(*queue));
      return true;
    }
    if (cursor_ && cursor_->Step(topology, [&](const Binding& each) { AddBinding(rows_, each); })) {
      return true;
    }
    if (next_vhost_ == vhosts_.size()) {
      if (Outcome outcome = std::move(rows_).Answer()) call_.Answer(*std::move(outcome));
      return false;
    }
    const std::string& vhost = vhosts_[next_vhost_++];
    if (has_implicit_) {
      for (const auto* queue : topology.Queues(vhost)) implicit_.push_back(queue->ref);
      std::ranges::reverse(implicit_);
    }
    cursor_.emplace(topology, vhost, source_);
    return true;
  }

 private:
  // `rows_` holds it.
  Call& call_;
  RowList rows_;
  std::vector<std::string> vhosts_;
  std::optional<std::string> source_;
  bool has_implicit_ = false;
  size_t next_vhost_ = 0;
  // What is left of the virtual host before that. The next queue is last.
  std::vector<QueueRef> implicit_;
  std::optional<catalog::BindingCursor> cursor_;
};

// To the {queue} or the {exchange}, and from the {source} if the path has one. As in
// RabbitMQ, what does not exist has none.
std::vector<Binding> FindToDestination(const Call& call) {
  const catalog::Topology& topology = call.topology();
  std::vector<Binding> found;
  if (const std::string* name = call.Find("queue")) {
    const catalog::Queue* queue = topology.FindQueue(call.vhost(), *name);
    if (queue == nullptr) return {};
    found = topology.BindingsTo(*queue);
    found.insert(found.begin(), ImplicitBinding(*queue));
  } else {
    const auto* exchange = topology.FindExchange(call.vhost(), ExchangeName(call["exchange"]));
    if (exchange == nullptr) return {};
    found = topology.BindingsTo(*exchange);
  }
  if (const std::string* segment = call.Find("source")) {
    const std::string source = ExchangeName(*segment);

    std::erase_if(found, [&](const Binding& binding) { return binding.source != source; });
  }
  return found;
}

// The binding, or the answer if there is not exactly one.
std::variant<Binding, HttpResponse> FindByKey(const Call& call) {
  const catalog::Topology& topology = call.topology();
  const auto* source = topology.FindExchange(call.vhost(), ExchangeName(call["source"]));
  if (source == nullptr) return NoSuchObject();
  const std::string* name = call.Find("queue");
  const std::string destination = name != nullptr ? *name : ExchangeName(call["exchange"]);
  const catalog::Queue* implicit =
      name != nullptr && source->name.empty() ? topology.FindQueue(call.vhost(), *name) : nullptr;
  const KeyInPath key(call["key"]);
  std::vector<Binding> found;
  for (const std::string_view routing_key : key.RoutingKeys()) {
    if (implicit != nullptr && implicit->name == routing_key) {
      found.push_back(ImplicitBinding(*implicit));
    }
    const Binding like{
        .destination = destination, .to_exchange = name == nullptr, .routing_key = routing_key};
    std::ranges::copy(catalog::BindingsLike(*source, like), std::back_inserter(found));
  }
  std::erase_if(found, [&](const Binding& binding) { return !key.HasArgumentsOf(binding); });
  if (found.empty()) return NoSuchObject();
  if (found.size() == 1) return found.front();
  return BadRequest(Text("the key could mean '", found[0].routing_key, "' or '",
                         found[1].routing_key, "'; write a space as %20, and a plus as %252B"));
}

Outcome ListBindingsFrom(Call& call) {
  RunInSlices(call.broker().gateway.loop(), BindingWalk(call));
  return kLater;
}

Outcome ListBindingsTo(Call& call) {
  RowList rows(call);
  for (const Binding& binding : FindToDestination(call)) AddBinding(rows, binding);
  return std::move(rows).Answer();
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
  proto::BindingDefinition binding = catalog::DefinitionOf(std::get<Binding>(found));
  call.OpenSession().Unbind(std::move(binding), call.AnswerWhenDone(Call::Change::kOther));
  return kLater;
}

constexpr auto kBindingRoutes = std::to_array<Route>({
    InTurn({"GET", "bindings", Role::kManagement, ListBindingsFrom}),
    InTurn({"GET", "bindings/{vhost}", Role::kManagement, ListBindingsFrom}),
    InTurn(
        {"GET", "exchanges/{vhost}/{source}/bindings/source", Role::kManagement, ListBindingsFrom}),
    InTurn({"GET", "exchanges/{vhost}/{exchange}/bindings/destination", Role::kManagement,
            ListBindingsTo}),
    InTurn({"GET", "queues/{vhost}/{queue}/bindings", Role::kManagement, ListBindingsTo}),
    InTurn({"GET", "bindings/{vhost}/e/{source}/q/{queue}", Role::kManagement, ListBindingsTo}),
    {"POST", "bindings/{vhost}/e/{source}/q/{queue}", Role::kManagement, Bind},
    InTurn({"GET", "bindings/{vhost}/e/{source}/q/{queue}/{key}", Role::kManagement, ShowBinding}),
    {"DELETE", "bindings/{vhost}/e/{source}/q/{queue}/{key}", Role::kManagement, Unbind},
    InTurn({"GET", "bindings/{vhost}/e/{source}/e/{exchange}", Role::kManagement, ListBindingsTo}),
    {"POST", "bindings/{vhost}/e/{source}/e/{exchange}", Role::kManagement, Bind},
    InTurn(
        {"GET", "bindings/{vhost}/e/{source}/e/{exchange}/{key}", Role::kManagement, ShowBinding}),
    {"DELETE", "bindings/{vhost}/e/{source}/e/{exchange}/{key}", Role::kManagement, Unbind},
});

}  // namespace

std::span<const Route> BindingRoutes() { return kBindingRoutes; }

}  // namespace quorate::management
