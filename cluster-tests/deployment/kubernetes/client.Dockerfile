# The clients of the live tests. They run in a pod, where the Service can be reached on any cluster.
# The context is cluster-tests/.

FROM debian:12-slim AS build
RUN apt-get update -qq && apt-get install -qq --no-install-recommends g++ libssl-dev
COPY amqpload /source
RUN g++ -std=c++20 -O1 -o /amqpload /source/main.cc -lssl -lcrypto

FROM debian:12-slim
RUN apt-get update -qq && apt-get install -qq --no-install-recommends python3-pika
COPY --from=build /amqpload /usr/local/bin/
WORKDIR /tests
COPY cluster.py deployment/kubernetes/service_clients.py ./
COPY faultkit faultkit
USER 10001
CMD ["sleep", "infinity"]
