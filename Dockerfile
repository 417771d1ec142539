FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /out/semel ./cmd/semel \
    && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/semel /usr/local/bin/semel
COPY --from=build --chown=65532:65532 /out/data /data
ENV PATH=/usr/local/bin SEMEL_LOG_DIRS=/data
USER 65532:65532
VOLUME /data
# Clients, peers, and HTTP.
EXPOSE 9092 9192 9644
ENTRYPOINT ["semel"]
CMD ["serve"]
