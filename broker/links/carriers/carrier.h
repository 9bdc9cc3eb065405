#pragma once

#include <optional>

#include "broker/links/carriers/link.h"
#include "broker/links/client/flow.h"
#include "broker/message/properties.h"

namespace quorate::links {

// A link with one flow: a shovel, or one of federation.
class Carrier : public Link, protected Flow::Rules {
 protected:
  Carrier(const Surroundings& surroundings, LinkId id, proto::LinkDefinition definition,
          const CarrierSettings& settings, Flow::Plan plan);

  // At each tick. It should tell the flow how much to take.
  virtual void Steer() = 0;
  void DescribeWork(proto::LinkStatus& status) const override;

  End source_;
  End destination_;
  Flow flow_;
  // What it does at the source once it has stopped, and what is left there if it cannot.
  std::optional<Errand> clean_up_;
  std::string leftover_;

 private:
  void Work(bool is_tick) final;
  bool WindDown(Duration elapsed) final;
  proto::LinkStatus::State state() const final { return flow_.state(); }

  Instant counted_at_;
  uint64_t arrived_when_counted_ = 0;

  std::optional<Duration> closing_since_;
  Lifetime lifetime_;
};

// A message's properties, to be changed. Those that cannot be read count as none, and stay as they
// are unless something is set.
class Amendment {
 public:
  explicit Amendment(Cargo& cargo);
  // Writes them back.
  ~Amendment();

  // Its `headers` are not looked at.
  message::Properties& properties() { return properties_; }
  fields::Table& headers() { return headers_; }

 private:
  Cargo& cargo_;
  const message::Properties original_;
  message::Properties properties_;
  fields::Table headers_;
};

// Puts `entry` at the front of the array of that name, which it makes if need be.
void Prepend(fields::Table& table, std::string_view name, fields::TableView entry);

// Cuts a name that is too long, and keeps it apart from others by a hash.
std::string FitName(std::string_view name, size_t most_bytes = 255);

}  // namespace quorate::links
