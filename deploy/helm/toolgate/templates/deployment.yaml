{{- $secret := required "set existingSecret to the name of a Secret with TOOLGATE_ADMIN_TOKEN, TOOLGATE_SECRET_KEY and TOOLGATE_DATABASE" .Values.existingSecret -}}
{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository -}}
{{- $tag := required "set image.tag to the image's tag" .Values.image.tag -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "toolgate.name" . }}
  labels: {{- include "toolgate.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # An old pod stops only once a new one has been ready for a while.
  minReadySeconds: 10
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "toolgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "toolgate.labels" . | nindent 8 }}
      annotations:
        # Some keys take a restart, so a change to the config replaces the pods.
        checksum/config: {{ include "toolgate.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # 10 seconds for the proxy to drop the pod, 25 for calls under way, and the rest to end upstreams and copy the audit log.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "toolgate.selector" . | nindent 14 }}
      containers:
        - name: toolgate
          image: {{ printf "%s:%s" $repository (toString $tag) | quote }}
          envFrom:
            - secretRef: {name: {{ quote $secret }}}
          # These are named too, so that a pod does not start without them and make up a secret of its own.
          env:
            {{- range list "TOOLGATE_ADMIN_TOKEN" "TOOLGATE_SECRET_KEY" "TOOLGATE_DATABASE" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: {name: {{ quote $secret }}, key: {{ . }}}
            {{- end }}
          ports:
            - {name: agents, containerPort: 8900}
            - {name: admin, containerPort: 8080}
            {{- if (.Values.grpc).enabled }}
            - {name: grpc, containerPort: 8081}
            {{- end }}
          readinessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          # The console's page is served once the tuples are loaded, and needs no database, which a restart would not bring back.
          startupProbe:
            httpGet: {path: /console/, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /console/, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/toolgate, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: {{ include "toolgate.name" . }}}
        - name: data
          emptyDir: {}
