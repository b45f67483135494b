apiVersion: v2
name: envwire
description: A gRPC service that hosts reinforcement-learning environments for LLM agents
version: 0.1.0
appVersion: 0.1.0
# gRPC probes are stable from here on.
kubeVersion: ">=1.27.0-0"
