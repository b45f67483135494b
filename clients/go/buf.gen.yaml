version: v2
inputs:
  - directory: ../../protos
managed:
  enabled: true
  override:
    - file_option: go_package
      value: envwire.invalid/envwire/envwirepb
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: module=envwire.invalid/envwire
  - local: [go, tool, protoc-gen-go-grpc]
    out: .
    opt: module=envwire.invalid/envwire
