# From the repository's root: docker build -f deploy/Dockerfile -t quorate:0.1.0 .

FROM debian:12-slim AS build
COPY deploy/debian/build-packages.txt /tmp/
RUN apt-get update -qq && \
    DEBIAN_FRONTEND=noninteractive xargs -a /tmp/build-packages.txt apt-get install -qq --no-install-recommends
ENV LANG=C.UTF-8
WORKDIR /source
COPY . .
# Each compiler takes up to 2 GB of memory. The default is one for each core.
ARG JOBS
RUN ./dev package

FROM debian:12-slim
COPY --from=build /source/build/release/quorate*.deb /tmp/
# The user has a fixed number, so that its volumes fit every later image.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/quorate --shell /usr/sbin/nologin quorate && \
    apt-get update -qq && \
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends /tmp/quorate*.deb ca-certificates wget && \
    rm -rf /tmp/quorate*.deb /var/lib/apt/lists/* /var/cache/apt/*
COPY deploy/container/quorate.toml /etc/quorate/
ENV QUORATE_CONFIG=/etc/quorate/quorate.toml
USER 10001:10001
VOLUME /var/lib/quorate
EXPOSE 5552 5672 15672 15692
HEALTHCHECK --interval=5s --start-period=5m \
  CMD ["wget", "--quiet", "--no-proxy", "--tries=1", "--output-document=-", "http://127.0.0.1:15672/readyz"]
ENTRYPOINT ["quorate"]
CMD ["serve"]
