# The config of both replicas in docker-compose.yml. Add your servers here.
listen: 0.0.0.0:8900
admin_listen: 0.0.0.0:8080
# For gRPC, add grpc_listen: 0.0.0.0:8081, and publish that port in docker-compose.yml.
data_dir: /data
database: ${TOOLGATE_DATABASE}
