#include "broker/session/super_streams.h"

#include <algorithm>
#include <deque>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "broker/catalog/arguments/queue_arguments.h"

namespace quorate::session {

namespace {

constexpr std::string_view kPartitionOrder = "x-stream-partition-order";

using Step = absl::AnyInvocable<void(Session::Callback)>;

// Stops at the first error.
void TakeSteps(std::deque<Step> steps, Session::Callback done) {
  if (steps.empty()) return done({.changed = true});
  Step first = std::move(steps.front());
  steps.pop_front();
  first([steps = std::move(steps),
         done = std::move(done)](const catalog::AdminResult& result) mutable {
    result.error ? done(result) : TakeSteps(std::move(steps), std::move(done));
  });
}

// Some tools write the number as text.
int64_t OrderOf(const catalog::Binding& binding) {
  const fields::FieldView value =
      fields::TableView(binding.arguments).Find(kPartitionOrder).value_or(fields::FieldView());
  int64_t order = 0;
  return absl::SimpleAtoi(ToAbsl(value.AsString().value_or("")), &order)
             ? order
             : value.AsInteger().value_or(INT64_MAX);
}

proto::BindingDefinition BindingOf(const Session& session, const SuperStream& super_stream,
                                   size_t position) {
  proto::BindingDefinition binding;
  binding.set_vhost(session.vhost());
  binding.set_source(super_stream.name);
  binding.set_destination(super_stream.partitions[position].stream);
  binding.set_routing_key(super_stream.partitions[position].key);
  binding.set_arguments(
      fields::Table()
          .Set(kPartitionOrder, fields::FieldValue::Integer(static_cast<int64_t>(position)))
          .bytes());
  return binding;
}

// So that nothing is made unless all may be.
Refusal CheckSuperStream(const Session& session, const SuperStream& wanted) {
  if (wanted.partitions.empty() || wanted.partitions.size() > kMaxPartitions) {
    return PreconditionFailed(Text("a super stream has 1 to ", kMaxPartitions, " partitions"));
  }
  const auto is_fit = [](std::string_view name) {
    return catalog::IsName(name) && fields::IsUtf8(name) && !catalog::IsReserved(name);
  };
  absl::flat_hash_set<std::string_view> names;
  for (const auto& [stream, key] : wanted.partitions) {
    if (!is_fit(wanted.name) || !is_fit(stream) || !names.insert(stream).second ||
        key.size() > fields::kMaxShortString || !fields::IsUtf8(key)) {
      return PreconditionFailed(
          "names and keys must be UTF-8 of up to 255 bytes, and names must differ and not be empty "
          "or begin with amq.");
    }
  }
  Refusal refusal =
      session.rights().CheckConfigure(catalog::Resource::OfExchange(session.vhost(), wanted.name));
  for (size_t i = 0; i < wanted.partitions.size() && !refusal; ++i) {
    refusal = session.rights().CheckConfigure(
        catalog::Resource::OfQueue(session.vhost(), wanted.partitions[i].stream));
    if (!refusal) refusal = session.rights().CheckBinding(BindingOf(session, wanted, i));
  }
  return refusal;
}

}  // namespace

std::optional<std::vector<SuperStream::Partition>> SuperStream::Find(
    const catalog::Topology& topology, std::string_view vhost, std::string_view name) {
  const catalog::Exchange* exchange = name.empty() ? nullptr : topology.FindExchange(vhost, name);
  if (exchange == nullptr) return std::nullopt;
  std::vector<std::pair<int64_t, Partition>> found;
  for (const catalog::Binding& binding : topology.BindingsFrom(*exchange)) {
    const catalog::Queue* queue =
        binding.to_exchange ? nullptr : topology.FindQueue(vhost, binding.destination);
    if (queue != nullptr && queue->is_stream())
      found.push_back({OrderOf(binding), {queue->name, std::string(binding.routing_key)}});
  }
  std::ranges::stable_sort(found, {}, &std::pair<int64_t, Partition>::first);
  std::vector<Partition> in_order;
  in_order.reserve(found.size());
  for (auto& [order, partition] : found) in_order.push_back(std::move(partition));
  return in_order;
}

void CreateSuperStream(Session& session, SuperStream wanted, Session::Callback done) {
  if (const Refusal refusal = CheckSuperStream(session, wanted)) return done({refusal});
  // The first partition is bound last. So one that has fewer is never taken for unfinished, which
  // would change where its keys go.
  if (const auto present =
          SuperStream::Find(session.clients().topology(), session.vhost(), wanted.name)) {
    const bool is_unfinished =
        present->size() < wanted.partitions.size() &&
        std::equal(present->rbegin(), present->rend(), wanted.partitions.rbegin());
    if (!is_unfinished) return done({});
  }

  const std::string arguments = fields::Table(fields::TableView(wanted.arguments))
                                    .Set("x-queue-type", fields::FieldValue::String("stream"))
                                    .bytes();
  std::deque<Step> steps;
  for (const SuperStream::Partition& partition : wanted.partitions) {
    steps.emplace_back([&session, name = partition.stream, arguments](Session::Callback then) {
      session.DeclareQueue({.name = name, .durable = true, .arguments = arguments},
                           std::move(then));
    });
  }
  proto::ExchangeDefinition exchange;
  exchange.set_name(wanted.name);
  exchange.set_type("direct");
  exchange.set_durable(true);
  exchange.set_arguments(
      fields::Table().Set("x-super-stream", fields::FieldValue::Bool(true)).bytes());
  steps.emplace_back([&session, exchange](Session::Callback then) {
    session.DeclareExchange(exchange, /*passive=*/false, std::move(then));
  });
  for (size_t i = wanted.partitions.size(); i-- > 0;) {
    steps.emplace_back([&session, binding = BindingOf(session, wanted, i)](Session::Callback then) {
      session.Bind(binding, std::move(then));
    });
  }
  TakeSteps(std::move(steps), std::move(done));
}

void DeleteSuperStream(Session& session, std::string name, Session::Callback done) {
  Refusal refusal =
      session.rights().CheckConfigure(catalog::Resource::OfExchange(session.vhost(), name));
  if (refusal) return done({refusal});
  const catalog::Topology& topology = session.clients().topology();
  const auto partitions = SuperStream::Find(topology, session.vhost(), name);
  if (!partitions) return done({});
  // An ordinary exchange may feed a stream too, which must not go with it.
  const catalog::Exchange& exchange = *topology.FindExchange(session.vhost(), name);
  const std::vector<catalog::Binding> bindings = topology.BindingsFrom(exchange);
  const bool is_ordered = std::ranges::all_of(
      bindings, [](const catalog::Binding& binding) { return OrderOf(binding) != INT64_MAX; });
  if (!fields::TableView(exchange.arguments).Find("x-super-stream") &&
      (bindings.empty() || !is_ordered))
    return done({});

  std::deque<Step> steps;
  for (const SuperStream::Partition& partition : *partitions) {
    if (!refusal)
      refusal = session.rights().CheckConfigure(
          catalog::Resource::OfQueue(session.vhost(), partition.stream));
    steps.emplace_back([&session, stream = partition.stream](Session::Callback then) {
      session.DeleteQueue(stream, {}, std::move(then));
    });
  }
  if (refusal) return done({refusal});
  steps.emplace_back([&session, name = std::move(name)](Session::Callback then) {
    session.DeleteExchange(name, /*if_unused=*/false, std::move(then));
  });
  TakeSteps(std::move(steps), std::move(done));
}

}  // namespace quorate::session
