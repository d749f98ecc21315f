# From the root of the repository: docker build -f deploy/Dockerfile -t redisop:0.2.0 .
# Built against musl, so the agent is static and runs in Debian and Alpine images alike.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /src
COPY . .
RUN cargo build --release --locked -p redisop-agent -p redisop-controller -p redisop-webhook

FROM scratch
COPY --from=build /src/target/release/redisop-agent /src/target/release/redisop-controller /src/target/release/redisop-webhook /
USER 65532:65532
CMD ["/redisop-controller"]
