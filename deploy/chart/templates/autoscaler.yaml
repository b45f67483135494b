{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "envwire.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "envwire.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: StatefulSet
    name: {{ include "envwire.name" . }}
  minReplicas: {{ int .Values.autoscaling.minReplicas }}
  maxReplicas: {{ int .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric:
          name: envwire_sessions
        target:
          type: AverageValue
          averageValue: {{ int .Values.autoscaling.sessionsPerReplica | quote }}
  behavior:
    # Sessions fall to none between a trainer's batches, which is no reason to shrink.
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies:
        - type: Pods
          value: 1
          periodSeconds: 600
{{- end }}
