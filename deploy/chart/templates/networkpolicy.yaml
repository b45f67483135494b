{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "envwire.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "envwire.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "envwire.selector" . | nindent 6 }}
  policyTypes:
    - Ingress
    {{- if .Values.networkPolicy.restrictEgress }}
    - Egress
    {{- end }}
  ingress:
    - ports:
        - port: grpc
      from:
        - podSelector:
            matchLabels:
              {{- include "envwire.selector" . | nindent 14 }}
        {{- with .Values.networkPolicy.clients }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- /* A rule whose "from" is empty would admit everyone. */}}
    {{- with .Values.networkPolicy.scrapers }}
    - ports:
        - port: metrics
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- if .Values.networkPolicy.restrictEgress }}
  egress:
    - ports:
        - port: 53
          protocol: UDP
        - port: 53
          protocol: TCP
    - ports:
        - port: 50051
      to:
        - podSelector:
            matchLabels:
              {{- include "envwire.selector" . | nindent 14 }}
    {{- with .Values.networkPolicy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
{{- end }}
