#pragma once

#include "base/on_demand.h"
#include "broker/mqtt/flows/subscriber.h"

namespace quorate::mqtt {

// The parts of a connection that has logged in.
struct Flows {
  explicit Flows(Host& host)
      : subscriptions(host.session().usage()),

        outflow(host, subscriptions),
        queues(host, subscriptions, outflow),
        copier(host, subscriptions, intake, outflow, queues),
        subscriber(host, subscriptions, outflow, queues, copier) {}

  bool is_staging() const { return intake && intake->is_staging(); }
  bool has_room_to_stage() const { return !intake || intake->has_room(); }

  Subscriptions subscriptions;
  // Made when the client first publishes, or is sent a retained message.
  OnDemand<Intake> intake;
  Outflow outflow;
  Queues queues;
  RetainedCopier copier;
  Subscriber subscriber;
};

}  // namespace quorate::mqtt
