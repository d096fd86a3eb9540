apiVersion: v1
kind: Service
metadata:
  name: {{ include "toolgate.name" . }}
  labels: {{- include "toolgate.labels" . | nindent 4 }}
spec:
  selector: {{- include "toolgate.selector" . | nindent 4 }}
  # Agents inside the cluster pass no proxy that reads their credential, so each is kept to one replica by its address.
  sessionAffinity: ClientIP
  ports:
    - {name: agents, port: 8900, targetPort: agents}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "toolgate.name" . }}-admin
  labels: {{- include "toolgate.labels" . | nindent 4 }}
spec:
  selector: {{- include "toolgate.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 8080, targetPort: admin}
    {{- if (.Values.grpc).enabled }}
    - {name: grpc, port: 8081, targetPort: grpc, appProtocol: grpc}
    {{- end }}
