FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home pitot \
    && install --directory --owner=pitot --mode=700 /state
COPY --from=build /source/target/release/pitot /usr/local/bin/pitot
USER pitot
ENV PITOT_DAGS=/dags PITOT_STATE=/state PITOT_LISTEN=0.0.0.0:7480
EXPOSE 7480
ENTRYPOINT ["pitot"]
CMD ["up"]
