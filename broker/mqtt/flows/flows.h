#pragma once

#include "broker/mqtt/flows/subscriber.h"

namespace quorate::mqtt {

// The parts of a connection that has logged in.
struct Flows {
  explicit Flows(Host& host)
      : subscriptions(host.session().usage()),
        intake(host, subscriptions),
        outflow(host, subscriptions),
        queues(host, subscriptions, outflow),
        copier(host, subscriptions, intake, outflow, queues),
        subscriber(host, subscriptions, outflow, queues, copier) {}

  Subscriptions subscriptions;
  Intake intake;
  Outflow outflow;
  Queues queues;
  RetainedCopier copier;
  Subscriber subscriber;
};

}  // namespace quorate::mqtt
