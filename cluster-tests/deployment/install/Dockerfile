# Each target follows docs/install.md in a clean Debian 12, and fails unless the result serves a message.

FROM debian:12-slim AS package
ARG BASE_PORT
COPY quorate_*.deb serve-a-message /tmp/
RUN apt-get update -qq && apt-get install -qq --no-install-recommends /tmp/quorate_*.deb && \
    runuser --user quorate -- /tmp/serve-a-message quorate --config /etc/quorate/quorate.toml && \
    apt-get purge -qq quorate && \
    test ! -e /etc/quorate && test -n "$(ls /var/lib/quorate)"

FROM debian:12-slim AS source
ENV LANG=C.UTF-8
ARG BASE_PORT
ARG JOBS
COPY quorate.bundle serve-a-message /tmp/
RUN apt-get update -qq && apt-get install -qq --no-install-recommends git && \
    git clone --quiet /tmp/quorate.bundle /clone && \
    cd /clone && ./dev build && cmake --install build/release --prefix /opt/quorate && \
    cd /tmp && rm -r /clone && \
    runuser --user nobody -- /tmp/serve-a-message /opt/quorate/bin/quorate
