{{- if .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "envwire.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "envwire.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "envwire.selector" . | nindent 6 }}
{{- end }}
