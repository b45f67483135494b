# The rows that envwire.verl.write_dataset writes choose this loop by its name.
- name: envwire
  _target_: envwire.verl.AgentLoop
  target: ${oc.env:ENVWIRE_TARGET,127.0.0.1:50051}
  patience: 120
  max_unscored: 50
