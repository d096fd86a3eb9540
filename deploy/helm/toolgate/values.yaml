# Required. Build the image from the repository's Dockerfile, and push it to a registry of yours.
image:
  repository: ""
  # Quote it, since YAML reads 1.10 as the number 1.1.
  tag: ""
  pullSecrets: []

# Required. The name of a Secret that has TOOLGATE_ADMIN_TOKEN, TOOLGATE_SECRET_KEY and TOOLGATE_DATABASE, a postgres:// URL.
# Its other keys become variables too, for ${NAME} in the config. The chart makes no secret.
existingSecret: ""

# Required. The name by which agents reach the gate, over HTTPS. Write no scheme, port or path.
host: ""

# Required. The addresses or CIDRs of the proxies in front, such as the ingress controller's pods.
# Anything at these addresses can say whom it forwards for, so keep them narrow.
trustedProxies: []

# toolgate.yaml, but for the keys that the chart sets: listen, admin_listen, grpc_listen, data_dir, database, public_url and trusted_proxies.
# TLS ends at the proxy, so tls and admin_tls are refused. The config goes into a ConfigMap, so write each secret as ${NAME}.
config:
  audit:
    # A pod's disk ends with it, so its checkpoints also go to the cluster's logs.
    anchor_stdout: true

replicas: 3

# Serves the OpenFGA API over gRPC too, on port 8081 of the admin port's Service.
grpc:
  enabled: false

# The Ingress leads to the agents' port alone. The admin port has a Service, and no way in from outside the cluster.
ingress:
  enabled: true
  className: nginx
  # Required. The name of the Secret with the certificate for host.
  tlsSecret: ""
  # These route by credential and pass streams on, in ingress-nginx and in F5's NGINX Ingress Controller.
  # Another controller needs its own way to hash the headers Authorization and X-API-Key.
  annotations:
    nginx.ingress.kubernetes.io/upstream-hash-by: $http_authorization$http_x_api_key
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-buffer-size: 16k
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-body-size: 16m
    nginx.org/lb-method: hash $http_authorization$http_x_api_key consistent
    nginx.org/proxy-buffering: "false"
    nginx.org/proxy-buffer-size: 16k
    nginx.org/proxy-buffers: 4 16k
    nginx.org/proxy-read-timeout: 3600s
    nginx.org/client-max-body-size: 16m

# Each replica holds every tuple in memory: see docs/performance.md.
resources:
  requests: {cpu: 250m, memory: 512Mi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
