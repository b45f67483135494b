apiVersion: v1
kind: Service
metadata:
  name: {{ include "envwire.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "envwire.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "envwire.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: {{ int .Values.service.port }}
      targetPort: grpc
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "envwire.peers" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "envwire.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A draining replica is not ready, and its peers must still pass it its sessions' steps.
  publishNotReadyAddresses: true
  selector:
    {{- include "envwire.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
    - name: metrics
      port: 9090
      targetPort: metrics
