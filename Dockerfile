FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=${VERSION}" -o /image/toolgate ./cmd/toolgate \
    && mkdir /data

# The image has no shell and no Node.js: it reaches upstreams by URL. To run stdio servers, copy /toolgate into an image that has them.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /image/toolgate /toolgate
COPY --from=build --chown=65532:65532 /data /data
COPY deploy/image.yaml /etc/toolgate/toolgate.yaml
ENV TOOLGATE_CONFIG=/etc/toolgate/toolgate.yaml PATH=/
USER 65532:65532
VOLUME /data
# 8081 is for gRPC, which TOOLGATE_GRPC_LISTEN=0.0.0.0:8081 switches on.
EXPOSE 8900 8080 8081
ENTRYPOINT ["/toolgate"]
CMD ["serve", "--json"]
